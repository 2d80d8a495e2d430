"""The agents' subscription logins, and a provider that accepts each refresh token once."""

import base64
import json
import secrets
import time
import urllib.parse

from harness import make_tree

FILES = {"claude-code": ".claude/.credentials.json", "codex": ".codex/auth.json",
         "gemini-cli": ".gemini/oauth_creds.json"}
SCOPES = ["user:inference", "user:profile"]


def jwt(signature, lifetime):
    claims = {"exp": int(time.time()) + lifetime, "email": "dev@example.test",
              "https://api.openai.com/auth": {"chatgpt_plan_type": "plus", "chatgpt_account_id": "account"}}
    return ".".join([*(base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=")
                       for part in [{"alg": "none"}, claims]), signature])


class Login:
    """Writes an agent's login, whose access token has expired. `secrets` lists all that was ever issued."""

    def __init__(self, agent, home):
        self.agent, self.secrets, self.refreshes, self.accepted = agent, [], [], []
        self.path = make_tree(home, FILES[agent]) / FILES[agent]
        self.issue(-3600)
        past = int(time.time() - 3600) * 1000
        self.path.write_text(json.dumps({
            "claude-code": dict(claudeAiOauth=dict(accessToken=self.access, refreshToken=self.refresh, expiresAt=past,
                                                   scopes=SCOPES, subscriptionType="max")),
            "codex": dict(auth_mode="chatgpt", OPENAI_API_KEY=None, last_refresh="2020-01-01T00:00:00Z", tokens=dict(
                id_token=self.id, access_token=self.access, refresh_token=self.refresh, account_id="account")),
            "gemini-cli": dict(access_token=self.access, refresh_token=self.refresh, id_token=self.id,
                               token_type="Bearer", expiry_date=past),
        }[agent]))
        self.expire()

    def issue(self, lifetime):
        access, refresh, signature = (f"real-{secrets.token_hex(16)}" for _ in range(3))
        self.secrets += [access, refresh, signature]
        self.access = jwt(access, lifetime) if self.agent == "codex" else access
        self.refresh, self.id = f"1//{refresh}", jwt(signature, lifetime)
        self.accepted.append(f"Bearer {self.access}")

    def expire(self):
        self.accepted.clear()

    def accepts(self, request):
        return request.headers["Authorization"] in self.accepted

    def answer_refresh(self, request):
        is_json = "json" in request.headers["Content-Type"]
        fields = json.loads(request.body) if is_json else dict(urllib.parse.parse_qsl(request.body.decode()))
        self.refreshes.append(fields)
        if fields.get("refresh_token") != self.refresh or not fields.get("client_id"):
            return 400, dict(error="invalid_grant", error_description=f"unknown: {fields.get('refresh_token')}")
        # Gemini CLI goes by the clock alone, and refreshes a token that has under five minutes left.
        lifetime = 60 if self.agent == "gemini-cli" else 3600
        self.issue(lifetime)
        return 200, dict(access_token=self.access, refresh_token=self.refresh, id_token=self.id, expires_in=lifetime,
                         token_type="Bearer", scope=" ".join(SCOPES), other_token=self.refresh)

    def is_valid_on_host(self):
        return self.refresh in self.path.read_text() and self.access in self.path.read_text()
