"""Build tools and package managers under the shipped policies, against mirrors that the tests serve."""

import contextlib
import hashlib
import json
import pathlib
import subprocess

import pytest

import mirrors
import sites
from harness import make_tree, policy_file, remove, sh, wait_for
from projects import AGENTS, as_dev, inside, outside, popen, repository, works
from scripted_model import Model

# From tests/work.mk.
TOOLS, NODE_TOOLS = "/src/build/guest/tools", "/src/build/guest/node-tools/node_modules"
VARIABLES = dict(PATH=f"{TOOLS}/bin:/src/build:/usr/bin", JAVA_HOME=f"{TOOLS}/lib/jvm")


@pytest.fixture
def project(unprivileged_runs, work, home):
    make_tree(home, ".netrc")
    yield repository(make_tree(work / "my app"), {"README": "one\n"})
    remove(pathlib.Path("/tmp/hsperfdata_dev"))


def put(root, name, text):
    (make_tree(root, name) / name).write_text(text)


def hosts_reached(result):
    return {event["host"] for event in result.events if event["op"] == "connect" and "host" in event}


def files_in(directory):
    return {path for path in directory.rglob("*") if not path.is_dir()}


@contextlib.contextmanager
def home_is_untouched(home):
    def snapshot():
        return {path for path in files_in(home) if "cordon" not in path.relative_to(home).parts[:3]}

    before = snapshot()
    yield
    assert snapshot() == before


@pytest.mark.long
def test_the_hosts_browsers_and_models_are_found_but_not_writable(project, home):
    browser, model = "ms-playwright/chromium-1/chrome", "huggingface/hub/models--a--b/refs/main"
    make_tree(home / ".cache", browser, model, "huggingface/token")
    result = works(f'cd "$XDG_CACHE_HOME"; cat {browser} {model}; mkdir ms-playwright/firefox-1', project)
    assert result.stdout == browser + model and not (home / ".cache/ms-playwright/firefox-1").exists()

    script = f'echo x >>"$XDG_CACHE_HOME"/{browser}'
    result = inside(script, project)
    assert "Permission denied" in result.stderr and result.refusals[0]["path"] == str(home / ".cache" / browser)
    outside(script, project, XDG_CACHE_HOME=home / ".cache")

    remove(home / ".cache/ms-playwright/chromium-1")
    works('cd "$XDG_CACHE_HOME"; mkdir ms-playwright/chromium-1; test ! -e huggingface/token', project)


@pytest.mark.long
def test_a_link_in_the_cache_does_not_lead_cordon_elsewhere(project, home):
    make_tree(home, "private/")
    works('cd "$XDG_CACHE_HOME"; for name in ms-playwright huggingface gradle; do ln -s ~/private $name; done', project)
    make_tree(home, ".cache/ms-playwright/chromium-1/", ".cache/huggingface/hub/model/", ".gradle/init.gradle")
    works("true", project)
    assert not list((home / "private").iterdir())


@pytest.mark.long
def test_a_registry_comes_only_from_settings_that_no_sandbox_can_write(project, home):
    def allows(host, *options):
        return as_dev("explain", "-p", "default", "-p", "uv", *options, "connect", host, cwd=project).returncode == 0

    put(home, ".config/uv/uv.toml", 'index-url = "https://mirror.test/simple"\n')
    put(project, "uv.toml", 'index-url = "https://evil.test/simple"\n')
    assert allows("mirror.test") and not allows("evil.test") and not allows("mirror.test", "--write", "~/.config/uv")


@pytest.mark.slow
def test_ccache_after_a_run_outside(project, home):
    runtime = make_tree(pathlib.Path("/run/user/1000"))
    variables = dict(VARIABLES, XDG_RUNTIME_DIR=runtime)
    script = "echo \"int answer = $RANDOM;\" >a.c; for i in 1 2; do ccache gcc -c a.c; done; ccache --print-stats"
    outside(f"mkdir ~/.ccache; {script}", project, **variables)
    assert (runtime / "ccache-tmp").exists()
    with home_is_untouched(home):
        stats = dict(line.split("\t") for line in works(script, project, **variables).stdout.splitlines())
    assert int(stats["direct_cache_hit"]) + int(stats["preprocessed_cache_hit"]) == 1
    remove(runtime)


WAITS = """class Waits { public static void main(String[] words) throws Exception {
    System.out.println(); System.in.read();
} }"""


@pytest.mark.slow
def test_jps_beside_a_jvm_outside(project):
    put(project, "Waits.java", WAITS)
    outside("javac Waits.java", project, **VARIABLES)
    with subprocess.Popen(["setpriv", "--reuid=dev", "--regid=dev", "--clear-groups", f"{TOOLS}/bin/java", "Waits"],
                          cwd=project, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        script = """coproc java Waits inside; read -ru ${COPROC[0]}
            jps -m; jcmd $(jps -m | awk '/inside/ {print $1}') VM.version; echo >&${COPROC[1]}; wait"""
        assert "JDK" in outside(script, project, **VARIABLES)
        result = works(script, project, **VARIABLES)
        assert "Waits inside" in result.stdout and "JDK" in result.stdout
        assert [path.name for path in pathlib.Path("/tmp/hsperfdata_dev").iterdir()] == [str(other.pid)]


FETCHES = """class Fetches { public static void main(String[] urls) throws Exception {
    for (var url : urls) System.out.println(new String(java.net.URI.create(url).toURL().openStream().readAllBytes()));
} }"""


@pytest.mark.slow
def test_java_trusts_the_runs_ca_and_the_hosts_roots(project, servers):
    put(project, "Fetches.java", FETCHES)
    policy = policy_file({"include": "default", "network": {"allow": "wild.test"}, "credentials": [
        {"name": "key", "from": {"env": "KEY"}, "hosts": ["web.test"], "header": "X-Key: {secret}"}]})
    result = works("""java Fetches.java https://web.test/ https://wild.test/
        keytool -list -storepass changeit -keystore ${JAVA_TOOL_OPTIONS##*=} >&2; echo $JAVA_TOOL_OPTIONS >&2""",
                   project, "-p", policy, KEY="s3cret", SSL_CERT_FILE=sites.CERTIFICATE, JAVA_TOOL_OPTIONS="-Xss2m",
                   **VARIABLES)
    assert result.stdout.split() == ["web.test", "wild.test"] and "-Xss2m -Djavax" in result.stderr
    assert [event["host"] for event in result.events if event.get("credential")] == ["web.test"]


@pytest.fixture
def java_trust(servers):
    """Java's options for trusting the mirror, as a company would set them."""
    store = sites.ROOT / "store.p12"
    if not store.exists():
        sh(f"{TOOLS}/bin/keytool -importcert -noprompt -file {sites.CERTIFICATE} -keystore {store} -storepass changeit"
           f" 2>&1; chmod a+r {store}")
    return dict(VARIABLES, JAVA_TOOL_OPTIONS=f"-Djavax.net.ssl.trustStore={store} "
                                             "-Djavax.net.ssl.trustStorePassword=changeit")


@pytest.mark.slow
def test_maven(project, home, java_trust):
    make_tree(home, ".m2/repository/")
    put(home, ".m2/settings.xml", f"""<settings><mirrors><!-- <mirror><url>https://evil.test/</url></mirror> -->
        <mirror><id>m</id><mirrorOf>*</mirrorOf><url>{mirrors.maven()}</url></mirror></mirrors></settings>""")
    put(project, "pom.xml", """<project><modelVersion>4.0.0</modelVersion><artifactId>app</artifactId>
        <parent><groupId>test</groupId><artifactId>parent</artifactId><version>1</version><relativePath/></parent>
        <name>answer ${answer}</name></project>""")
    with home_is_untouched(home):
        result = works("mvn -B validate", project, "-p", "default", "-p", "maven", MAVEN_OPTS="-Xss2m", **java_trust)
        assert "Building answer 42" in result.stdout and hosts_reached(result) == {mirrors.HOST}
        works("mvn -B --offline validate", project, **java_trust)


@pytest.mark.slow
def test_gradle(project, home, java_trust):
    put(home, ".gradle/gradle.properties", "greeting=hello\n")
    put(home, ".gradle/init.d/mirror.gradle",
        f'allprojects {{ repositories {{ maven {{ url = uri("{mirrors.maven()}") }} }} }}')
    put(project, "settings.gradle", "rootProject.name = 'app'")
    put(project, "build.gradle", """configurations { library }
        dependencies { library 'test:tiny:1' }
        tasks.register('show') { doLast { println "$greeting ${configurations.library.singleFile.name}" } }""")
    with home_is_untouched(home):
        result = works("gradle -q show", project, "-p", "default", "-p", "gradle", **java_trust)
        assert result.stdout == "hello tiny-1.jar\n" and hosts_reached(result) == {mirrors.HOST}
        assert works("gradle -q --offline show", project, **java_trust).stdout == result.stdout


# A cafile in the host's own npmrc would take precedence over NODE_EXTRA_CA_CERTS.
NPMRC = f"cafile={sites.CERTIFICATE}\n//{mirrors.HOST}/:_authToken=s3cret\n"


@pytest.fixture
def mirror_ca(servers):
    return dict(VARIABLES, SSL_CERT_FILE=sites.CERTIFICATE, NODE_EXTRA_CA_CERTS=sites.CERTIFICATE)


@pytest.mark.slow
def test_uv(project, home, servers):
    put(home, ".config/uv/uv.toml", f'[[index]]\nurl = "{mirrors.pypi().replace("https", "http")}"\ndefault = true\n')
    put(project, "pyproject.toml", '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3"\n')
    script = "uv run -q {} python -c 'import tiny; print(tiny.answer)'"
    with home_is_untouched(home):
        result = works(f"uv add -q tiny; {script.format('')}; uvx -q --with tiny python -c 'import tiny'", project,
                       "-p", "default", "-p", "uv", **VARIABLES)
        assert result.stdout == "42\n" and hosts_reached(result) == {mirrors.HOST}
        assert works(f"rm -r .venv; {script.format('--offline')}", project, **VARIABLES).stdout == "42\n"


@pytest.mark.slow
@pytest.mark.parametrize("pnpm", ["pnpm/pnpm", "pnpm-10/bin/pnpm.cjs"])
def test_pnpm(project, home, mirror_ca, pnpm):
    put(home, ".npmrc", f"registry={mirrors.npm()}/\n{NPMRC}")
    put(project, "package.json", "{}")
    pnpm = f"{NODE_TOOLS}/{pnpm} --ignore-scripts"
    with home_is_untouched(home):
        result = works(f"{pnpm} add tiny >&2; node -p 'require(\"tiny\")'", project, "-p", "default", "-p", "pnpm",
                       **mirror_ca)
        assert result.stdout == "42\n" and hosts_reached(result) == {mirrors.HOST}
        works(f"rm -r node_modules; {pnpm} install --offline; node -p 'require(\"tiny\")'", project,
              "-p", "default", "-p", "pnpm", **mirror_ca)
    assert not (project / ".pnpm-store").exists()


@pytest.mark.slow
@pytest.mark.parametrize("yarn, settings, line", [
    ("yarn/bin/yarn.js", ".yarnrc", 'registry "{}"'), ("@yarnpkg/cli-dist/bin/yarn.js", ".yarnrc.yml",
                                                       'npmRegistryServer: "{}"')])
def test_yarn(project, home, mirror_ca, yarn, settings, line):
    put(home, settings, line.format(mirrors.npm()) + "\n")
    put(home, ".npmrc", NPMRC)
    put(project, "package.json", "{}")
    yarn = f"{NODE_TOOLS}/{yarn}"
    with home_is_untouched(home):
        result = works(f"{yarn} add tiny >&2; {yarn} node -p 'require(\"tiny\")'", project, "-p", "default",
                       "-p", "yarn", **mirror_ca)
    assert "42\n" in result.stdout and hosts_reached(result) == {mirrors.HOST}


@pytest.mark.slow
def test_go_follows_the_redirect_to_the_storage_host(project, home, mirror_ca):
    mirrors.go()
    outside(f"go env -w GOPROXY=https://{mirrors.HOST}/redirecting GOSUMDB=off", home)
    put(project, "go.mod", "module app\ngo 1.19\n")
    put(project, "main.go", 'package main\nimport "example.test/tiny"\nfunc main() { println(tiny.Answer) }\n')
    result = works("go mod tidy; go run . 2>&1", project, "-p", "default", "-p", "go", **mirror_ca)
    assert result.stdout == "42\n"
    assert [event["path"] for event in result.events if event["op"] == "request"] == [
        "/proxy-golang-org-prod/example.test/tiny/@v/v1.0.0.zip"]


@pytest.mark.long
def test_the_go_policy_takes_no_upload_and_opens_no_other_bucket(project, home, servers):
    mirrors.go()
    (sites.ROOT / "access.log").write_text("")
    host, own = "storage.googleapis.com", "proxy-golang-org-prod"
    requests = [f"https://{host}/{own}/example.test/tiny/@v/list", f"-T README https://{host}/mine/stolen",
                f"-d x https://{host}/{own}/stolen", f"https://{host}/mine/stolen", f"http://{host}/{own}/stolen",
                f"--path-as-is https://{host}/{own}/../mine/stolen",
                f"-H 'Host: mine.{host}' https://{host}/{own}/stolen"]
    script = "; ".join(f"curl -so /dev/null -w '%{{http_code}} ' {request} || true" for request in requests)
    result = inside(script, project, "-p", "default", "-p", "go", SSL_CERT_FILE=sites.CERTIFICATE)
    assert result.stdout.split() == ["200", "403", "403", "403", "000", "403", "403"]
    assert "stolen" not in (sites.ROOT / "access.log").read_text()
    assert not any("credential" in event for event in result.events)
    outside(script, project, CURL_CA_BUNDLE=sites.CERTIFICATE)
    wait_for(lambda: (sites.ROOT / "access.log").read_text().count("stolen") == 6, "nginx to log the controls")


@pytest.mark.slow
def test_git_lfs(project, home, servers):
    content = b"large\n"
    oid = hashlib.sha256(content).hexdigest()
    actions = {"download": {"href": "https://github-cloud.githubusercontent.com/files/lfs/object"},
               "upload": {"href": "https://github-cloud.s3.amazonaws.com/upload"},
               "verify": {"href": "https://lfs.github.com/verify"}}
    mirrors.publish("lfs", {"object": content, "objects/batch": json.dumps(
        {"objects": [{"oid": oid, "size": len(content), "authenticated": True, "actions": actions}]})})
    variables = dict(VARIABLES, GIT_SSL_CAINFO=sites.CERTIFICATE)
    outside("""git lfs install; git remote add origin https://github.com/acme/app
        git config lfs.url https://github.com/lfs; git config lfs.locksverify false""", project, **variables)
    result = works(f"""git lfs track '*.bin' >&2; echo large >a.bin; git add -A; git commit -qm large
        git lfs push --object-id origin {oid} >&2; rm -r a.bin .git/lfs/objects; git checkout -q a.bin; cat a.bin""",
                   project, "-p", "default", "-p", "github", **variables)
    assert result.stdout == "large\n"
    assert hosts_reached(result) == {"github.com", *(action["href"].split("/")[2] for action in actions.values())}


@pytest.mark.slow
def test_an_mcp_server_started_from_the_home(unprivileged_runs, home):
    def call(method, **parameters):
        server.stdin.write(json.dumps(dict(jsonrpc="2.0", id=1, method=method, params=parameters)) + "\n")
        server.stdin.flush()
        return json.loads(server.stdout.readline())["result"]

    def tool(name, path, **more):
        return call("tools/call", name=name, arguments=dict(path=str(home / path), **more))

    make_tree(home, "notes/n.txt", ".ssh/id_ed25519")
    script = f"exec {NODE_TOOLS}/.bin/mcp-server-filesystem ~"
    assert "-p mcp-server" in inside(script, home).stderr
    with popen(script, home, "-p", "mcp-server", "--write", "~/notes") as server:
        call("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=dict(name="test", version="1"))
        assert tool("read_text_file", "notes/n.txt")["content"][0]["text"] == "notes/n.txt"
        assert not tool("write_file", "notes/n.txt", content="new").get("isError")
        assert "ENOENT" in tool("read_text_file", ".ssh/id_ed25519")["content"][0]["text"]
        assert "EACCES" in tool("write_file", ".bashrc", content="new")["content"][0]["text"]
        server.stdin.close()
        assert server.stdout.read() == "" and server.wait() == 0
    assert (home / "notes/n.txt").read_text() == "new"


@pytest.mark.slow
def test_claude_code_is_told_why_a_tool_failed(project, home):
    claude = (f"{AGENTS}/@anthropic-ai/claude-code-linux-x64/claude -p go --dangerously-skip-permissions "
              "--settings /src/packaging/examples/claude-code-settings.json </dev/null")
    make_tree(home, ".claude/", ".aws/credentials", "notes/n.txt")
    with Model(("Bash", dict(command="cat missing")), ("Bash", dict(command="cat ~/.netrc")),
               ("Read", dict(file_path=f"{home}/.aws/credentials")),
               ("Write", dict(file_path=f"{home}/notes/new.txt", content="x")),
               ("Bash", dict(command="touch ~/other; true"))) as model:
        inside(claude, project, "-p", "claude-code", "--allow", model.entry, "--env", "ANTHROPIC_API_KEY=x",
               ANTHROPIC_API_KEY="x", ANTHROPIC_BASE_URL=model.url)
    told = [json.dumps(request["messages"][-1]) for request in model.requests if request.get("tools")][1:]
    assert "The sandbox refused" not in told[0]
    assert "read /home/dev/.netrc" in told[1] and "denied by credentials.yaml" in told[1]
    assert "/home/dev/.aws/credentials" in told[2].partition("The sandbox refused")[2]
    assert "--write '/home/dev/notes/new.txt*'" in told[3] and ".netrc" not in told[3]
    assert "create /home/dev/other" in told[4]
