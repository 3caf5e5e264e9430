// The bash that runs inside a sandbox. It needs bash 4.4, coreutils or busybox, and /proc.

/** Runs requests from standard input: ten digits of length, then that many bytes of bash. */
const LOOP = `user_locale=\${LC_ALL-}; unset LC_ALL; LC_ALL=C
serve() { while read -r -N 10 size && read -r -N "$((10#$size))" request; do eval "$request"; done; }
serve`;

/**
 * The program at the far end of a lane. A command can reach into the other processes of its user, unless they run a
 * program that it cannot read. So where it can, a backend passes a copy of bash that has mode 111.
 */
export const laneArgv = (bash = "bash"): string[] => [bash, "--norc", "--noprofile", "-c", LOOP, "cordon-lane"];

/** Read by a command's own bash before the command. It notes the working folder on descriptor 99. */
export const WATCH_FOLDER = `unset BASH_ENV; exec 98<&-
__cordon_note() { builtin printf '%s\\0' "$__cordon_id $1" >&99 || :; }
__cordon_look() { [[ $BASHPID != "$$" ]] || __cordon_note "cwd \${PWD-}"; }
trap '{ __cordon_look; } 2>/dev/null' EXIT
`;

/**
 * The same, and also the first stage that failed in a pipeline that passed. `pipefail` would find it too, but would
 * change what the command does. Passing `$_` last keeps its value.
 */
export const WATCH_PIPELINES = `${WATCH_FOLDER}
__cordon_shell=$$ __cordon_seen=
__cordon_stages() {
  if [[ $BASHPID != "$__cordon_shell" ]]; then
    __cordon_shell=$BASHPID
    trap '{ __cordon_stages "\${PIPESTATUS[@]}" ""; } 2>/dev/null' EXIT
  fi
  if (($# > 2)) && [[ ! $__cordon_seen && \${@: -2:1} == 0 && ! -o pipefail ]]; then
    while (($# > 2)); do
      if [[ $1 != 0 && $1 != 141 ]]; then __cordon_seen=1; __cordon_note "stage $1"; break; fi
      shift
    done
  fi
}
trap '{ __cordon_stages "\${PIPESTATUS[@]}" ""; __cordon_look; } 2>/dev/null' EXIT
set -T
trap '{ __cordon_stages "\${PIPESTATUS[@]}" "$_"; } 2>/dev/null' DEBUG RETURN
`;

/** A lane's first request, after `root`, `relay` and the function `environment` are set. */
export const LIBRARY = `exec 2>/dev/null
set -m
trap : PIPE
umask 022
# The task may be able to write to a folder on its PATH, so the lane's own tools come from the system's.
user_path=$PATH
PATH=/usr/bin:/bin:/usr/local/bin:$PATH
shell=$(type -P bash)
[[ -w /dev/shm ]] && notes=/dev/shm/.cordon-$BASHPID || notes=/tmp/.cordon-$BASHPID
exec 99>>"$notes" && rm -f "$notes"

# enter FOLDER [NAME=VALUE...]
enter() {
  cd -- "$1" 2>/dev/null || cd -- "$root"
  shift
  unset OLDPWD
  [[ ! $user_locale ]] || export LC_ALL=$user_locale
  export PATH=$user_path
  environment
  (($# == 0)) || export "$@"
}

# Keeps reading standard input for as long as a background process writes to it.
drain() {
  if ! read -t 0 || read -r -d '' -n 1 -t 1; then
    "$relay" <&0 >/dev/null 99>&- &
    disown
  fi
}

# collect MARK END: holds standard error until the line MARK, then prints it and END.
collect() {
  local line text=
  while IFS= read -r line && [[ $line != "$1" ]]; do ((\${#text} > 1000000)) || text+=\${line:0:1000000}$'\\n'; done
  printf '%s%s' "\${text%$'\\n'}" "$2"
  exec >/dev/null
  drain
}

# begin MARK WATCH COMMAND FOLDER [NAME=VALUE...]: prints the process group, the output and MARK.
# MARK follows the output through its pipe, so nothing waits for others who hold that pipe.
begin() {
  if [[ ! $alone || ! -e /proc/$relaying ]]; then
    exec 7>&- 7> >(exec "$relay" 6>&- 7>&- 99>&-)
    relaying=$!
  fi
  {
    printf '%s\\n' "$BASHPID"
    if [[ $input ]]; then exec < <(exec 6>&- 7>&- </dev/null; printf %s "$input"); else exec </dev/null; fi
    if [[ $errors ]]; then exec >&7 2>&6; else exec >&7 2>&7; fi
    exec 6>&- 7>&- 98<<<"__cordon_id=$id; $2"
    enter "\${@:4}"
    BASH_ENV=/dev/fd/98 exec -a bash "$shell" -c -- "$3"
  } &
  # With job control on, the wait would end as soon as the command was stopped.
  set +m
  wait "$!"
  status=$?
  set -m
  # With no process of the task's left to write to the pipe, it and its relay can serve the next command.
  local processes=(/proc/[0-9]*)
  [[ \${#processes[@]} == 3 && $$ != 1 && -e /proc/$relaying ]] && alone=1 || alone=
  printf %s "$1" >&7 || printf %s "$1"
  [[ $alone ]] || exec 8</dev/fd/7 7>&-
}

# finish MARK: prints the outcome between two MARKs, once the relay can write no more.
finish() {
  local note stage=0 folder=
  if [[ ! $alone ]]; then
    kill -KILL "$relaying"
    wait "$relaying"
    drain <&8 8<&- 6>&-
    exec 8<&-
  fi
  while IFS= read -r -d '' note; do
    case $note in
      "$id cwd "*) folder=\${note#* * } ;;
      "$id stage "*) [[ $stage != 0 ]] || stage=\${note#* * } ;;
    esac
  done </dev/fd/99
  : >/dev/fd/99
  printf '%s%s %s %s%s' "$1" "$status" "$stage" "$folder" "$1"
}

# launch LOG COMMAND FOLDER [NAME=VALUE...]: prints the process group.
launch() {
  above "$1" && : >"$1" || return
  {
    exec </dev/null >/dev/null 2>&1 99>&-
    { (enter "\${@:3}"; exec -a bash "$shell" -c -- "$2"); printf '\\n[exit status %s]\\n' "$?"; } 2>&1 | cat >>"$1"
  } &
  printf %s "$!"
  disown
}

above() { [[ -d \${1%/*}/ ]] || mkdir -p -- "\${1%/*}"; }

# Sets "real" to where a path leads, whether or not anything is there.
resolve() {
  local rest=$1/ part target hops=0
  real=
  while [[ $rest ]]; do
    part=\${rest%%/*} rest=\${rest#*/}
    if [[ $part == .. ]]; then real=\${real%/*}
    elif [[ ! $part || $part == . ]]; then continue
    elif [[ -L $real/$part ]] && ((hops++ < 40)); then
      target=$(readlink -- "$real/$part"; printf x)
      [[ $target != /* ]] || real=
      rest=\${target%$'\\n'x}/$rest
    else real+=/$part
    fi
  done
  real=\${real:-/}
}

# show PATH BYTES: prints the real path, the kind and the content, with a NUL after the first two.
show() {
  resolve "$1"
  printf '%s\\0' "$real"
  if [[ -d $real ]]; then printf 'folder\\0'
  elif [[ -f $real && -r $real ]]; then printf 'file\\0'; head -c "$2" -- "$real"
  elif [[ -e $real || -L $real ]]; then printf 'unreadable\\0'
  else printf 'missing\\0'
  fi
}

# Readies a path for writing. Opening a named pipe would hang.
writable() {
  above "$1" || return
  [[ ! -e $1 || -f $1 ]] || { printf '%s is not a regular file' "$1"; return 1; }
}
`;
