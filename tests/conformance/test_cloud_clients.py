"""gh and the AWS client, against servers that check what the real ones do."""

import hashlib
import json
import re
import urllib.parse

import pytest

from cloud import cloud
from forge import BEARER, TOKEN, credential, with_token
from harness import as_user, execute, make_tree, run, sh

pytestmark = [pytest.mark.long, pytest.mark.filterwarnings("ignore::DeprecationWarning")]


@pytest.fixture
def service(forge):
    with cloud() as server:
        yield server


def test_an_escaped_slash_arrives_as_it_was_sent(service, work):
    def arrivals(**keys):
        service.requests.clear()
        run("curl -s --path-as-is https://service.test/{@acme%2fa,projects/acme%2Fapp,projects/x%2Fy,a%2f..%2fb}",
            policy={"credentials": [credential(hosts=["service.test"], **keys)]}, cwd=work, env=with_token())
        assert all(request.headers["Authorization"] == BEARER for request in service.requests)
        return [request.target for request in service.requests]

    assert arrivals() == ["/@acme%2fa", "/projects/acme%2Fapp", "/projects/x%2Fy"]
    assert arrivals(requests=["GET /projects/acme%2f*"]) == ["/projects/acme%2Fapp"]


REPOSITORY = dict(id="R_1", name="app", owner=dict(login="acme"), viewerPermission="WRITE",
                  defaultBranchRef=dict(name="main"))


def github(request):
    if request.headers["Authorization"] not in (BEARER, f"token {TOKEN}"):
        return 401, {}
    if request.path != "/graphql":
        if "page=2" in request.target:
            return 200, [2]
        return 200, [1], ("Link", '<https://api.github.com/repositories/77/issues?page=2>; rel="next", '
                                  '<https://api.github.com/repositories/77/issues?page=2>; rel="last"')
    query = json.loads(request.body)["query"]
    if "createPullRequest" in query:
        return 200, dict(data=dict(createPullRequest=dict(pullRequest=dict(id="P", url="https://github.com/pull/1"))))
    if "pullRequests(" in query:
        return 200, dict(data=dict(repository=dict(pullRequests=dict(nodes=[]))))
    return 200, dict(data=dict(repository=REPOSITORY, repo_000=REPOSITORY, viewer=dict(login="dev")))


@pytest.fixture
def gh(service, work):
    service.answer = github
    sh("git init -qb agent/fix; git commit -qm fix --allow-empty; git remote add origin https://github.com/acme/app",
       cwd=work, **as_user("dev"))
    policy = {"credentials": [
        credential("github-api", ["api.github.com"], env="GH_TOKEN", requests=["GET /repos/acme/app/**", "POST /**"],
                   graphql=["query repository", "query viewer", "mutation createPullRequest"])]}
    return lambda script: run(script, policy=policy, cwd=work, env=with_token(GH_NO_UPDATE_NOTIFIER="1"))


def test_gh_opens_a_pull_request_and_turns_pages(gh):
    result = gh("gh pr create -t Fix -b Text -H agent/fix -B main && gh api --paginate repos/acme/app/issues")
    assert result.stdout == "https://github.com/pull/1\n[1][2]", result.stderr
    assert "mutation createPullRequest" in [event.get("detail") for event in result.events]


def test_other_graphql_gets_no_secret(gh, service, work):
    merge = "mergePullRequest(input: {}) {id}"
    queries = [f"mutation {{{merge}}}", f"mutation createPullRequest {{createPullRequest: {merge}}}",
               f"query {{viewer {{id}}}} mutation {{{merge}}}", f"mutation {{...F}} fragment F on Mutation {{{merge}}}"]
    script = "".join(f"gh api graphql -f query='{query}'\n" for query in queries) + "".join(
        f"""curl -sS --http1.1 -H "Authorization: Bearer $GH_TOKEN" -d '{{"query": "{{viewer}}"}}' """
        f"https://api.github.com/{path}\n" for path in ["graphql?query=mutation", "GraphQL/", "graphq%6c"])
    result = gh(script)
    assert not service.requests and len(result.refusals) >= 7
    assert result.stdout.count('graphql does not list "mutation mergePullRequest"') == 3

    execute("bash", "-c", script, cwd=work, env=with_token(GH_TOKEN=TOKEN, SSL_CERT_FILE="/run/forge/ca.pem"))
    assert [request.status for request in service.requests] == [200] * 7


KEY_ID, SECRET_KEY, SESSION = "AKIAMADEUPFORTESTS00", "made/up+secret" + TOKEN, "made-up-session" + TOKEN[::-1]
ANSWERS = {"sts": b"<a><GetCallerIdentityResult><Account>42</Account></GetCallerIdentityResult></a>", "s3": b"<a/>",
           "lambda": b"{}"}


def aws(request):
    """Signs the request again with botocore's own code, and compares."""
    import awscli  # noqa: F401 (it has the botocore)
    from botocore import auth, awsrequest, credentials

    claim = re.fullmatch(rf"AWS4-HMAC-SHA256 Credential={KEY_ID}/\d+/(.*)/(.*)/aws4_request, SignedHeaders=(.*), "
                         r"Signature=(.*)", request.headers["Authorization"] or "")
    if not claim or request.headers["X-Amz-Security-Token"] != SESSION:
        return 403, b""
    region, name, headers, signature = claim.groups()
    path, _, query = request.target.partition("?")
    again = awsrequest.AWSRequest(request.method, f"https://{request.host}{path}", data=request.body,
                                  params=dict(urllib.parse.parse_qsl(query, keep_blank_values=True)),
                                  headers={each: request.headers[each] for each in headers.split(";")})
    again.context["timestamp"] = request.headers["X-Amz-Date"]
    signer = (auth.S3SigV4Auth if name == "s3" else auth.SigV4Auth)(credentials.Credentials(KEY_ID, SECRET_KEY), name,
                                                                    region)
    expected = signer.signature(signer.string_to_sign(again, signer.canonical_request(again)), again)
    is_whole = all(each.lower() in headers for each in request.headers if each.lower().startswith(("x-amz-", "host")))
    hashes = [None, "UNSIGNED-PAYLOAD", hashlib.sha256(request.body).hexdigest()]
    return (200, ANSWERS[name]) if signature == expected and is_whole and request.headers[
        "X-Amz-Content-SHA256"] in hashes else (403, b"")


def aws_policy(source, **keys):
    return {"include": ["default"], "credentials": [{"name": "aws", "from": source, "hosts": ["*.amazonaws.com"],
                                                     "aws": {"region": "eu-west-1", **keys}}]}


@pytest.mark.slow
def test_the_aws_client(service, work):
    service.answer = aws
    environment = with_token(AWS_ACCESS_KEY_ID=KEY_ID, AWS_SECRET_ACCESS_KEY=SECRET_KEY, AWS_SESSION_TOKEN=SESSION,
                             COPY=SESSION, AWS_PROFILE="gone", AWS_EC2_METADATA_DISABLED="true", HOME="/home/dev")
    result = run("""set -e; head -c 3000000 /dev/zero >big; env
        aws sts get-caller-identity --query Account
        aws s3api put-object --bucket a_bucket --key 'a b//ü+c~.txt' --body big --metadata 'note=two  spaces'
        aws s3api list-objects-v2 --bucket a_bucket --prefix 'a b/+=&' --max-keys 5
        aws lambda get-function --function-name arn:aws:lambda:eu-west-1:1:function:f
        ! aws sts get-caller-identity --region us-east-1 --endpoint-url https://sts.eu-west-1.amazonaws.com""",
                 policy=aws_policy({"env": "AWS_SECRET_ACCESS_KEY"}, service=["sts", "s3", "lambda"]), cwd=work,
                 env=environment)
    assert result.returncode == 0 and '"42"' in result.stdout, result.stderr
    assert [request.status for request in service.requests] == [200] * 4
    assert not any(secret in result.stdout + json.dumps(result.events) for secret in [KEY_ID, SECRET_KEY, SESSION])
    assert "aws.region does not list this region" in result.stderr


@pytest.mark.parametrize("version, text", [
    ("--http1.1", f"[default]\naws_access_key_id=x\n[work]\naws_access_key_id = {KEY_ID}\n"
                  f"aws_secret_access_key={SECRET_KEY}\r\n aws_session_token\t= {SESSION}\n"
                  "[other]\naws_session_token=y"),
    ("--http2", json.dumps(dict(Version=1, AccessKeyId=KEY_ID, SecretAccessKey=SECRET_KEY, SessionToken=SESSION,
                                Expiration="2099-01-01T00:00:00+00:00"), indent=1))], ids=["profile", "json"])
def test_a_client_that_signs_nothing(service, work, home, version, text):
    service.answer = aws
    (make_tree(home, "keys") / "keys").write_text(text)
    url = "https://lambda.eu-west-1.amazonaws.com"
    result = run(f"""curl -s {version} '{url}/a%2Fb//c?b=1&a-b=%7e&a&A=0'
        head -c 3000000 /dev/zero | curl -s {version} --data-binary @- {url}
        curl -s {version} --aws-sigv4 aws:amz:eu-west-1:sts -u a:b {url}""", cwd=work, env=with_token(),
                 policy=aws_policy({"file": "~/keys"}, service="lambda", profile="work"))
    assert [(request.status, len(request.body)) for request in service.requests] == [(200, 0), (200, 3000000)]
    assert "aws.service does not list this service" in result.stdout


@pytest.mark.parametrize("host, bucket", [("builds.s3.eu-west-1.amazonaws.com", ""),
                                          ("s3.eu-west-1.amazonaws.com", "/builds")])
def test_s3_copies_only_what_the_sandbox_may_get(service, work, host, bucket):
    allowed = ["builds/open/a%20b", "/builds/open/a?versionId=1", "builds%2Fopen%2Fa"]
    refused = ["builds/closed/a", "payroll/open/a", "builds/open/../closed/a", "builds/open%2F..%2Fclosed/a", "builds",
               "arn:aws:s3:eu-west-1:1:accesspoint/builds/object/open/a",
               "builds/open/a' -H 'x-amz-copy-source: payroll/a"]
    policy = aws_policy({"env": "AWS_SECRET_ACCESS_KEY"}, service="s3")
    policy["credentials"][0].update(hosts=[host], requests=[f"GET {bucket}/open/**", f"PUT {bucket}/agent/**"])
    service.answer = aws
    script = "".join(f"curl -so /dev/null -w '%{{http_code}} ' -X PUT -H 'x-amz-copy-source: {source}' "
                     f"https://{host}{bucket}/agent/copy\n" for source in allowed + refused)
    result = run(script, policy=policy, cwd=work, env=with_token(
        AWS_ACCESS_KEY_ID=KEY_ID, AWS_SECRET_ACCESS_KEY=SECRET_KEY, AWS_SESSION_TOKEN=SESSION))
    assert result.stdout == "200 " * len(allowed) + "403 " * len(refused)
    assert [request.headers["x-amz-copy-source"] for request in service.requests] == allowed
    assert {event["detail"] for event in result.refusals if event["op"] == "request"} == {
        "the credential does not cover a GET of x-amz-copy-source"}
