"""Package registries as static files on the guest's web server, each with one package: tiny."""

import hashlib
import io
import json
import tarfile
import zipfile

import sites

HOST = "web.test"


def publish(name, files):
    for path, content in files.items():
        target = sites.ROOT / "files" / name / path
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(content if isinstance(content, bytes) else content.encode())
    return url(name)


def url(name):
    return f"https://{HOST}/files/{name}"


def tarball(files):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return data.getvalue()


def zipped(files):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return data.getvalue()


def npm():
    """With an install script, and files that locks at any depth would trip over."""
    manifest = {"name": "tiny", "version": "1.0.0", "scripts": {"postinstall": "echo built >built"}}
    archive = tarball({"package/package.json": json.dumps(manifest), "package/index.js": "module.exports = 42",
                       "package/.vscode/tasks.json": "{}", "package/.env": "A=1"})
    version = {**manifest, "dist": {"tarball": f"{url('npm')}/tiny.tgz", "shasum": hashlib.sha1(archive).hexdigest()}}
    return publish("npm", {"tiny.tgz": archive, "tiny": json.dumps(
        {"name": "tiny", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version},
         "time": {"1.0.0": "2020-01-01T00:00:00.000Z"}})})


def pypi():
    wheel = "tiny-1-py3-none-any.whl"
    return publish("pypi", {f"tiny/{wheel}": zipped({
        "tiny/__init__.py": "answer = 42", "tiny/cacert.pem": "", "tiny-1.dist-info/RECORD": "",
        "tiny-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n",
        "tiny-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
    }), "tiny/index.html": f'<!DOCTYPE html><a href="{wheel}">{wheel}</a>'})


def cargo():
    crate = tarball({"tiny-1.0.0/Cargo.toml": '[package]\nname = "tiny"\nversion = "1.0.0"\nedition = "2021"\n',
                     "tiny-1.0.0/src/lib.rs": "pub const ANSWER: u8 = 42;"})
    entry = dict(name="tiny", vers="1.0.0", deps=[], features={}, cksum=hashlib.sha256(crate).hexdigest())
    return publish("cargo", {"config.json": json.dumps({"dl": f"{url('cargo')}/crates"}),
                             "ti/ny/tiny": json.dumps(entry), "crates/tiny/1.0.0/download": crate})


def go():
    module = "module example.test/tiny\n"
    archive = zipped({"example.test/tiny@v1.0.0/go.mod": module,
                      "example.test/tiny@v1.0.0/tiny.go": "package tiny\nconst Answer = 42\n"})
    return publish("go", {f"example.test/tiny/@v/{name}": content for name, content in {
        "list": "v1.0.0\n", "v1.0.0.info": '{"Version": "v1.0.0"}', "v1.0.0.mod": module,
        "v1.0.0.zip": archive}.items()})


def maven():
    """A library, and a parent that sets a property. Maven needs no plugin to fetch a parent."""
    pom = "<project><modelVersion>4.0.0</modelVersion><groupId>test</groupId><version>1</version>{}</project>"
    files = {"test/tiny/1/tiny-1.pom": pom.format("<artifactId>tiny</artifactId>").encode(),
             "test/tiny/1/tiny-1.jar": zipped({"answer": "42"}),
             "test/parent/1/parent-1.pom": pom.format("<artifactId>parent</artifactId><packaging>pom</packaging>"
                                                      "<properties><answer>42</answer></properties>").encode()}
    sums = {f"{name}.sha1": hashlib.sha1(data).hexdigest() for name, data in files.items()}
    return publish("maven", files | sums)
