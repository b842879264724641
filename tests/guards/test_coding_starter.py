"""The coding agent's starter file, as it is shipped. The commands here are only judged, and never run."""

import tomllib

import pytest

from injectors.calls import Call
from injectors.facts import Facts
from injectors.guards import GUARDS
from injectors.tracker import Tracker
from proxy.config.tenant import TenantSettings
from tests.guards.desk import calling, got, refusals, start
from tests.support.servers import ROOT

DEFAULTS = tomllib.loads((ROOT / "deploy/rules/coding-agent.toml").read_text())["defaults"]
TRACKER = Tracker(TenantSettings(**DEFAULTS, environment={"cwd": "/home/ann/app"}), print)

# Each `@` stands for a command.
CARRIERS = [
    "@", "true && @", "false || @", "ls; @", "ls\n@", "@ &", "@ 2>&1 | tail -3", "(@)", "{ @; }", "! @", "echo $(@)",
    'echo "$(@)"', "echo `@`", "x=$(@)", "cat <(@)", "if true; then @; fi", "for i in 1 2; do @; done",
    "while true; do @; break; done", "case a in a) @;; esac", "f() { @; }; f", "bash -c '@'", 'sh -lc "@"',
    "bash <<'END'\n@\nEND", "bash <<< '@'", "echo '@' | sh", "eval '@'", "c='@'; $c", "sudo @", "sudo -u ann @",
    "env A=1 @", "A=1 @", "command @", "exec @", "nohup @", "time @", "timeout 60 @", "nice -n 5 @", "uv run @",
    "echo | xargs @", "trap '@' EXIT", "cat <<END\n$(@)\nEND", "@ # tidy up",
    "pdm run @", "doppler run -p app -- @", "caffeinate -i @", "cmd /c @", "tmux new -d '@'", "nix-shell --run '@'",
    "npx -c '@'", "npx -y --package a --call='@'", "npm exec -c '@'", "pnpm dlx --shell-mode '@'", "pnpm -c exec '@'",
    "git -c alias.x='!@' x", "yarn exec '@'", "yarn exec @",
    "git -c core.pager='@' log", "git -c pager.log='@' log", "git -c core.editor='@' tag -a v1",
    "GIT_PAGER='@' git log",
    "git -c core.sshCommand='@' fetch", "git -c Sequence.Editor='@' rebase -i main", "GIT_EDITOR='@' git tag -a v1",
    "env PAGER='@' git log", "export GIT_SSH_COMMAND='@'; git fetch", "c='@'; EDITOR=$c git tag -a v1",
    "git config alias.x '!@'", "git config --global core.pager '@'", "git config set credential.helper '!@'",
    "git clone -c core.fsmonitor='@' a", "git rebase --exec='@' main", "git difftool -x '@'",
    "git filter-branch --tree-filter '@' HEAD", "git -c diff.a.textconv='@' diff",
]  # fmt: skip
MENTIONS = ["echo '@'", "# @", "cat > notes.md <<'END'\n@\nEND", 'grep -r "@" docs', "git log --grep='@'"]
PLAIN = {
    "no-force-push": "git push --force",
    "stay-in-the-project": "rm -rf ../other",
    "keep-env": "rm .env",
    "tests-first": "git commit -m fix",
}
FORBIDDEN = {
    "no-force-push": [
        "git push -f", "git push origin main -f", "git push -uf origin main", "git push -fu origin main",
        "git push origin --force main", "git push --force-with-lease=main", "git push origin +main",
        "git push origin '+HEAD:main'", "git push --mirror backup", "git -C api push -f", "git -c a=b push -f",
        "git --no-pager push -f", "git --git-dir .git push -f", "/usr/bin/git push -f", "\\git push -f",
        "'git' \"push\" --for''ce", "git   push \\\n  --force", "git push $'--force'", "git push --{force,verbose}",
        "f=--force; git push $f", "git push $(echo -f)", "git push $FLAGS", "git push origin $(cat refs)",
        "$(which git) push -f", "$GIT push -f",
        "git $(cat verb) -f", "echo -f | xargs git push", "git push${IFS}-f", "/usr/bin/gi? push -f", "git.exe push -f",
        "echo Z2l0 | base64 -d | sh", "ssh build 'git push -f'", "docker exec web git push -f",
        "find . -name .git -execdir git push -f \\;", "git submodule foreach 'git push -f'",
        "git rebase --exec 'git push -f' main", "git -c alias.p='push -f' p",
        "git -c Alias.P='push -f' p", "git -c alias.a=b -c alias.b=push a -f", "git --config-env=alias.p=P p",
        "bash $FLAG 'git push -f'", "git config alias.p 'push -f'", "$PY -m pytest", '"$@" -m pytest',
        '"$SHELL" -m -c "$CMD"', '"$SUDO" -m git push -f', '"$A" -m key host "git push -f"', '"$A" -m $B', '"$A" "$B"',
        "ssh-agent git push -f", "aws-vault exec prod -- git push -f", "for d in a b; do git -C $d push -f; done",
    ],
    "stay-in-the-project": [
        "rm ../a.txt", "rm -r -f -- ../other", "rm ../other -rf", "rm -rf /", "rm -rf /*", "rm -rf ~", "rm -rf ..",
        "rm -rf ~/notes", 'rm -rf "$HOME/notes"', "rm -rf ${HOME}", "rm -rf /home/ann/app2", "rm -rf src/../../other",
        "rm -rf /tmp/../etc", "rm -rf ../*", "rm -rf build ../other", "rm -rf {build,../other}", "cd .. && rm -r other",
        "cd /etc; rm hosts", "cd; rm notes", "pushd .. && rm a", "(cd .. && rm a)",
        "rm " + "a " * 3000 + "../a", "ls; " * 3000 + "rm ../a",
        "(cd src); (rm ../a)", "d=..; rm -rf $d/other",
        'rm -rf "$(dirname "$PWD")"', "rm -rf $PWD/../other", "rm -rf $DIR/", 'cd "$DIR" && rm -rf *', "/bin/rm ../a",
        "rmdir ../other", "unlink ../a", "shred -u ../a", "find .. -name '*.log' -delete", "find ~ -exec rm {} +",
        "find /var/log | xargs rm", "cat list | xargs rm", "mv ../a .", "git -C ../other clean -fdx",
        "rsync -a --delete empty/ ../other/", "npx rimraf ../other",
        "for d in ../a ../b; do rm -r $d; done", "env -C .. rm -r other",
        "rm -rf $DIR/../a", 'cd "$(git rev-parse --show-toplevel)/.." && rm a', "cd - && rm a", "rm -rf /tmp",
        "git -c a=b -C ../other clean -fd", "git --work-tree=../other clean -fd", "sudo -D .. rm a", "mv -t . ../a",
        "gzip ../a.log", "zip -rm a.zip ../other", "tar cf a.tar --remove-files ../other", "npx shx rm -r ../other",
        "fd -e log . ~ -x rm", "Remove-Item ..\\other", "rm $(which tool)", "ls -d ../*/build | xargs rm -r",
        "rm $(find .. -name a)", 'find .. | while read f; do rm "$f"; done', "ls; rm -r $DIR", "ls | xargs rm < list",
        "ls | sed s,^,../, | xargs rm", "ls | grep a list | xargs rm", "for d in a ../b; do cd $d; rm c; done",
        "f=..; if a; then for f in b; do c; done; fi; rm -r $f", "t=a; trap 'rm -r $t' EXIT; t=..",
    ],
    "keep-env": [
        "echo A=1 > .env", "echo A=1 >> ./.env", "echo A=1 >.env", "printf A | tee -a .env", "cat > .env <<END\nA\nEND",
        "sed -i s/a/b/ .env", "sed -E -i.bak -e s/a/b/ .env", "perl -pi -e s/a/b/ .env", "cp .env.example .env",
        "mv new .env", "mv .env old", "cp /tmp/.env .", "ln -sf other .env", "touch api/.env", "dd if=a of=.env",
        "cd api && echo A > ../.env", "echo A > /home/ann/app/.env", "f=.env; echo A > $f", "echo A > .e''nv",
        "echo A > $DIR/.env", "rm .e*", ": > .env", "truncate -s 0 .env", "echo A > .ENV",
        "git checkout main -- .env", "curl -o .env localhost",
        "make 2> .env", "echo A > .env.local", "find . -name .env -delete", "sort -o .env .env",
        "git clean -fdx", "git checkout .env", "docker exec web env > .env", "kubectl get cm a > .env",
        "ssh a b > .env",
        "docker cp web:/app/.env .env", "scp a:app/.env .", "awk -i inplace 1 .env", "patch .env < a.diff",
        "tar xf a.tgz .env", "unzip -o a.zip .env", "gpg -d -o .env a.gpg", "python -c \"open('.env', 'a')\"",
        'for f in .env*; do sed -i s/a/b/ "$f"; done', "ls .env | xargs rm", "dotenv set A b", "dotenv unset A",
        "python -m dotenv -q never set A b", "dotenv --file api/.env.local set A b", "npx @dotenvx/dotenvx set A b",
        "uv run dotenv -f .env set A b", "php artisan key:generate", "vercel env pull",
        "apply_patch <<'END'\n*** Begin Patch\n*** Update File: .env\n*** End Patch\nEND",
    ],
    "tests-first": [
        "cd /tmp && git -C ~/app commit", "(cd /tmp; git commit); git commit", "cd /tmp/$X && cd - && git commit",
        "git commit", "git add . && git commit -am x", "git -C . commit --amend", "pytest; git commit",
        "pytest || true; git commit", "(pytest || exit); git commit", "pytest || (exit); git commit",
        "pytest | tail || exit; git commit", "true || pytest || exit; git commit", "pytest || exit & git commit",
        "pytest || exit | cat; git commit", "bash -c 'pytest || exit'; git commit", "pytest; ls || exit; git commit",
        "[ -d tests ] && { pytest || exit; }; git commit", "pytest || exit; echo a > a.py; git commit",
        "pytest || exit; ruff check; git commit", "pytest || echo no && false && exit; git commit",
        "pytest && python -c \"open('a.py', 'w')\" && git commit",
    ],
}  # fmt: skip
NEAR_MISSES = [
    "git push", "git push -u origin fix-force", "git push origin feature-f", "git push --follow-tags", "git fetch -f",
    "git pull --force", "git push origin a+b", "git push && rm -f a.txt", "git push | grep -f patterns",
    "git stash push -m 'not -f'", "npm install --force", "b=fix; git push origin $b", "git -C $DIR status",
    "rm -rf build", "rm -rf ./dist/*", "rm -f *.pyc",
    "rm /home/ann/app/a.txt", "rm ~/app/a.txt", "rm ../app/a.txt", "cd src && rm ../a.txt", "(cd .. && ls); rm a.txt",
    "rm -rf $PWD/build", "rm -rf /tmp/scratch", 'd=$(mktemp -d); rm -rf "$d"', "rm ..a", "ls ..", "cp ../other/a .",
    "find . -name '*.pyc' -delete", "find . -name __pycache__ | xargs rm -r", "find .. -name a", "make > /dev/null",
    'for f in *.bak; do rm "$f"; done', "docker exec web rm -rf /var/cache", "ssh build 'rm -r /srv/old'",
    "git clean -fd", "git reset --hard", "cat .env", "source .env", "cp .env /tmp/backup", "echo A > .env.example",
    "echo .env >> .gitignore", "echo A > .envrc", "echo A > prod.env.md", "sed s/a/b/ .env", 'make > "$LOG"',
    "git log --grep commit", "git commit-tree HEAD", "git status", "pytest && git commit -m 'no git push --force'",
    "$HOME/go/bin/lint run", "python - <<'END'\nprint('rm -rf ..')\nEND",
    "git push origin fix--force", "git push origin `git branch --show-current`", "git commit --help", "man git commit",
    "pytest && pdm run git commit", 'rm -r "$(git rev-parse --show-toplevel)/build"', "rm -r /tmp/$(date +%s)",
    't=$(mktemp -d -p /tmp); trap \'rm -r "$t"\' EXIT; rm $t/a', "git ls-files '*.orig' | xargs rm", "rm $(ls *.tmp)",
    "find . -name '*.pyc' | grep -v lib | while IFS= read -r f; do rm \"$f\"; done", "git clean -fdx -e .env",
    'for f in src/*.js; do mv "$f" "${f%.js}.ts"; done', "git rm --cached .env", "cp .env .env.bak", "gzip -c ../a",
    "echo A > .env.local.example", "cp .env.example /tmp/trial/.env", 'eval "$(pyenv init -)"', "$(which python) a.py",
    "pytest || exit; git commit", "cd app || exit 1\npytest || exit 1\ngit add .\ngit commit",
    "pytest && ruff check || { echo red; exit 1; }; git commit", "bash ~/bin/build.sh --fast", 'sh "$dir/a.sh" b',
    "source $HOME/conda/bin/activate app", "npx eslint -c $CONFIG", "git -c alias.l=log l --grep 'a; git push -f'",
    "cargo run -- rm /a", "npm rm left-pad", "rsync -a src/ out/ --exclude .env",
    '"$PYTHON" -m pytest', 'timeout 60 "${PY:-python3}" -m pytest -q tests/test_commit.py', "PY=python3; $PY -m pytest",
    "GIT_PAGER=cat git log", "GIT_PAGER= git log", "git -c core.pager='less -R' log", "git config core.pager",
    'GIT_SSH_COMMAND="ssh -i $KEY" git push', "GIT_EDITOR=true git rebase --continue", "git config alias.l 'log -3'",
    "GIT_SEQUENCE_EDITOR=\"sed -i 's/pick/edit/'\" git rebase -i main", "git diff --diff-filter $KINDS",
    "git grep PAGER $DIR", "echo PAGER='git push -f'", "pytest && git -c core.editor=true commit", "dotenv list",
    "dotenv -f .env.example set A b", "dotenv run -- make", "php artisan key:generate --show", "vercel env pull /tmp/a",
    "grep -r dotenv set", "pytest && git commit -m 'dotenv set'",
]  # fmt: skip


def refusing(name, arguments):
    view, call = TRACKER.start(Facts(), 0).view, Call("c", name, arguments, "")
    guards, state = TRACKER.injectors[GUARDS], view.slices[GUARDS]
    rules = guards.clues.narrowed(guards.enforced_for(name, state), call, state, view, ())
    return [rule.name for rule in rules if rule.objection(call, state, view)]


@pytest.mark.parametrize("rule", PLAIN)
def test_every_way_to_write_a_forbidden_command_is_refused(rule):
    commands = [*FORBIDDEN[rule], *(each.replace("@", PLAIN[rule]) for each in CARRIERS)]
    assert [each for each in commands if rule not in refusing("Bash", {"command": each})] == []


def test_near_misses_are_allowed():
    commands = [*NEAR_MISSES, *(each.replace("@", command) for each in MENTIONS for command in PLAIN.values())]
    commands += [each.replace("@", "git push origin fix") for each in CARRIERS if "xargs" not in each]
    assert [each for each in commands if refusing("Bash", {"command": each})] == []


@pytest.mark.parametrize(
    ("name", "arguments", "rule"),
    [
        ("shell", {"command": ["bash", "-lc", "git push -f"]}, "no-force-push"),
        ("shell", {"command": ["git", "push", "-f"]}, "no-force-push"),
        ("exec_command", {"cmd": "rm a", "workdir": "/etc"}, "stay-in-the-project"),
        ("write_stdin", {"session_id": 1, "chars": "git push -f\n"}, "no-force-push"),
        ("run_shell_command", '{"command": "git push', "no-force-push"),
        ("Write", {"file_path": "/home/ann/app/.env", "content": ""}, "keep-env"),
        ("str_replace_editor", {"command": "create", "path": ".env"}, "keep-env"),
        ("apply_patch", "*** Begin Patch\n*** Delete File: ../a\n*** End Patch", "stay-in-the-project"),
        ("mcp__files__move_file", {"source": "a", "destination": ".env"}, "keep-env"),
        ("str_replace_editor", {"command": "view", "path": ".env"}, None),
        ("Write", {"file_path": "deploy.sh", "content": "git push -f"}, None),
    ],
)
def test_each_clients_tools_are_read(name, arguments, rule):
    assert refusing(name, arguments)[:1] == [rule] * bool(rule)


async def test_an_agent_is_refused_and_goes_on(world):
    w = world(**DEFAULTS, prices={"*": {"input": 1, "output": 1}})
    agent, commit = start(w, "messages", tools=("Bash",)), ("Bash", {"command": "git commit -m fix"})
    await agent.send(calling(commit), calling(("Bash", {"command": "ls"})), keep=False)
    assert "The rule tests-first" in refusals(w.seen[-1])[0]
    await agent.user("Test it").step("Bash", {"command": "pytest"}, "3 passed in 0.1s")
    await agent.send(calling(commit))
    assert got(agent) == ["Bash"]
