"""A wrong "it only reads" is the worst fault here. Nothing here runs a command."""

import pytest

from tenterhook.shell import parse

ONLY_READS = r"""
ls -la ~ *.py && pwd
cd src; cat a | head -n 3 | wc -l
grep -rn 'a$\|(b)' src --include='*.py' 2>/dev/null
rg -n "end$" "$HOME/a" src/*.py 2>&1
ls &>/dev/null || echo none
/bin/ls {a,b}
find . -name '*.py' -not -path './.git/*'
sort -u a | uniq -c
sed -n '1,20p;/a[0-9]/,$p' a
sed 's/a/b/g' a
awk -F: '{print $1}' a
jq -r '.a | .env' a.json
printf '%s\n' a
[ -f a ] && command -v git
git -C a --no-pager log --oneline HEAD@{1} main..dev
git status --short; git diff --stat; git show HEAD:a
git branch -av; git tag -l 'v*'; git remote -v; git stash list; git reflog --date=iso; git config --get a.b
"""
MAY_NOT = r"""
make
./ls
/tmp/bin/cat a
LS
ls > a
ls >> a
ls >& a
ls <> a
ls &> a
ls &>/dev/null make
ls & make
ls | tee a
ls; make
cat < /dev/tcp/example.com/80
cat $(make)
cat "`make`"
cat <(make)
cat $X
echo ${X:=a}
echo $((X))
echo {PATH}>/dev/null; ls
ls *(e:make:)
PATH=. ls
PATH=.; ls
env GIT_PAGER=make git log
export PAGER=make; git log
for PATH in .; do ls; done
ls() { make; }; ls
ls # '⏎make # '
cat <<E⏎$(make)⏎E
ls 'a
sudo ls
ssh host ls
xargs cat
less a
printenv
ps auxe
ps -E
cmp -l a b
echo a 1<b >/dev/stdout
echo a <b >&0 >/dev/stdout
sort -o a b
sort -uoa b
sort --out=a b
sort --compress-program=make a
sort -{n..r} a b
sort {-o,a} b
sort *
uniq a b
uniq - b
uniq a*
tree -o a
file -C -m a
rg --pre make a
rg --pre=make a
rg -z a
rg a *
grep --filter=a:make b
find . -delete
find . -exec cat {} +
find . -fprint a
find *
date -s now
date 01010000
printf -v PATH .
printf %n PATH
test -v 'a[$(make)]'
jq -n env
sed -i s/a/b/ a
sed -n p a -i
sed -n 'w b' a
sed 's/a/b/w c' a
sed 's/a/b/e' a
sed '1e make' a
sed 's/[/]/g;s/w x/y/' a
sed -f script a
sed -n p -e 'w b' a
awk '{print > "b"}' a
awk 'BEGIN {system("make")}'
awk '{print | "make"}' a
awk -f script a
awk -i inplace 1 a
git
git add a
git -c core.pager=make log
git -p log
git --exec-path=. log
git log --output=a
git diff --outp=a
git diff --ext-diff
git grep -Omake a
git grep -nO a
git log --help
git branch new
git branch -D a
git branch -v new
git branch -l --no-list new
git tag v1
git stash
git stash ''
git remote add a b
git remote -v add a b
git reflog expire --all
git config a.b c
git worktree prune
git fetch
"""


def verdicts(lines):
    return {line: parse(line.replace("⏎", "\n"), "/p").read_only for line in lines.strip().splitlines()}


def test_scripts_that_provably_change_nothing_are_read_only():
    assert [line for line, read_only in verdicts(ONLY_READS).items() if not read_only] == []


def test_scripts_that_may_change_something_are_not_read_only():
    assert [line for line, read_only in verdicts(MAY_NOT).items() if read_only] == []


@pytest.mark.parametrize(("text", "expected"), [("cat $X > a", True), ("sort $X", False), ("rm a", False)])
def test_one_command_is_judged_without_its_redirections(text, expected):
    assert parse(text, "/p").commands()[0].read_only is expected
