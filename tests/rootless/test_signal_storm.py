"""Real tools, while every process of the sandbox gets signals all the time.

A signal that comes before the gate has taken a call interrupts it, even if the kernel's own call never would be.
These tools set SA_RESTART or no handler, and for dash the gate sets it, so the kernel then repeats the call.
test_real_work.py has more tools in a storm.
"""

import pytest

from harness import make_tree, run, sh
from projects import repository, works
from signals import storm

JOBS = {
    "bash": "for i in {1..300}; do echo $i >f$i; read -r line <f$i; test $line = $i; true & done; wait",
    "dash": """dash -ec 'for i in $(seq 200); do echo $i >f$i; true & set -- f*; test $# = $i; kill -0 $$
        /bin/true; done; wait'""",
    "python": """python3 -c 'import os
for _ in range(1000): os.mkdir("d"); open("d/f", "w").close(); os.listdir("d"); os.unlink("d/f"); os.rmdir("d")'""",
    "git": "for i in {1..15}; do echo $i >f$i; git add f$i; git commit -qm $i; done; git gc -q; git fsck",
    "make": """printf 'all: $(shell seq -f %%g.o 12)\\n%%.o:\\n\\techo "int f$*;" | cc -xc -c -o $@ -\\n' >Makefile
        make -rsj4; test -e 12.o""",
    "npm": """mkdir part; echo '{"name": "part", "version": "1.0.0"}' >part/package.json; touch part/{1..100}.js
        export npm_config_update_notifier=false
        npm pack --silent ./part; npm install --silent --offline --no-audit ./part-1.0.0.tgz
        test -e node_modules/part/100.js""",
    "node": """node -e 'const fs = require("fs"); process.on("SIGWINCH", () => {});
        for (let i = 0; i < 1000; i++) { fs.mkdirSync(`d`); fs.writeFileSync(`d/f`, "x"); fs.renameSync(`d/f`, `f`);
            fs.unlinkSync(`f`); fs.rmdirSync(`d`); }'""",
}


@pytest.mark.long
@pytest.mark.parametrize("tool", JOBS)
def test_work_goes_on(work, home, tool):
    project = repository(make_tree(work / "app"), {"README": "one\n"})
    with storm():
        works(JOBS[tool], project)


def test_dash_still_wakes_for_a_child(work):
    script = "dash -c 'trap \"echo trapped\" CHLD; sleep 0.1 & wait; wait; echo end'"
    assert run(script, cwd=work).stdout == sh(script) == "trapped\nend\n"
