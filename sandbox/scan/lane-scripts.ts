// The lane scanner's half inside the sandbox.

/** Git on the scanner's own repository, deaf to every config file that a task could write. */
export const OWN_GIT = `export GIT_DIR=/tmp/.cordon-scan GIT_WORK_TREE=$PWD GIT_CONFIG_NOSYSTEM=1 HOME=/nonexistent LC_ALL=C
unset XDG_CONFIG_HOME`;

/**
 * Reads index rows. Prints the suspects, a NUL after each, and then the new seal: nothing, if the old one was broken.
 * Every `.gitignore` is listed, so that none can hide itself.
 */
export const LIST = `if [[ ! $seal ]]; then
  rm -rf "$GIT_DIR" && mkdir -p "$GIT_DIR"/{objects,refs,info} && echo 'ref: refs/heads/main' >"$GIT_DIR/HEAD" || exit
fi
{
  printf '[core]\\nprotectNTFS = false\\n' >"$GIT_DIR/config" &&
  echo '* -text -filter -ident -working-tree-encoding' >"$GIT_DIR/info/attributes" &&
  exclude >"$GIT_DIR/info/exclude"
} || exit 0
[[ ! $seal || $(git hash-object --no-filters "$GIT_DIR/index") == "$seal" ]] || exit 0
if [[ ! $seal ]] || ((updates)); then git update-index --force-write-index -z --index-info 2>&1 || exit; fi
list() {
  git update-index -q --ignore-submodules --refresh >/dev/null
  git diff-files -z --name-only --ignore-submodules=dirty &&
  git ls-files -z --others --exclude-standard '--exclude=!.gitignore' "\${skip[@]}"
}
# Git only warns of a folder that it may not enter.
{ warnings=$(list 2>&1 >&3); } 3>&1 || [[ $warnings == *'Permission denied'* ]] || exit 0
if [[ $warnings == *'Permission denied'* ]]; then
  chmod -R u+rX .
  list || exit 0
fi
git hash-object --no-filters "$GIT_DIR/index"`;

export const CHECK_IGNORE = "git check-ignore --no-index -z --stdin || (($? == 1))";

/**
 * `send PATH [FOLDER-ABOVE...]` prints the content, a letter for the kind, and the mark. Small text needs no process.
 * Git compares a link with its stored target, so that is stored.
 */
export const SEND = `look() {
  local folder text size
  kind=-
  for folder in "\${@:2}"; do [[ -d $folder && ! -L $folder ]] || return; done
  if [[ -L $1 ]]; then
    text=$(readlink -- "$1" && printf x) || return
    kind=l text=\${text%$'\\n'x}
    printf %s "$text"
    printf %s "$text" | git hash-object -w --stdin >/dev/null
  elif [[ -d $1 ]]; then kind=d
  elif [[ -f $1 ]]; then
    [[ -r $1 ]] || chmod u+r "$1"
    if [[ -x $1 ]]; then kind=x; else kind=f; fi
    text=
    if ! IFS= read -r -d '' -n 65536 text <"$1"; then printf %s "$text"
    elif size=$(stat -c %s -- "$1"); ((size > limit || size > room)); then kind=!
    else head -c "$((limit + 1))" -- "$1"; ((room -= size))
    fi
  fi
}
send() { look "$@"; printf %s "$kind$mark"; }`;
