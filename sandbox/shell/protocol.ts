// The bash that serves the worker inside a sandbox. It needs bash 4.4, coreutils or busybox, and /proc.
//
// MESSAGES
//
// A request is ten digits of length and then that many bytes of bash, which the shell evaluates. The first is
// `startupScript`. A reply has no length. Its parts end at marks: random strings that the request names, and that a
// command cannot guess or print by chance.
//
//   The worker sends                        The shell replies
//   start_command MARK ...                  process group, newline, the command's output, MARK
//   finish_command MARK [LOG]               MARK, "status failed-stage last-stage folder", MARK; then, if standard error was kept
//                                           apart, that and a mark of its own
//   any script, then its raw input if any   the script's output, MARK, its status, newline
//   kill -SIGNAL -- -GROUP                  nothing
//   enter ...; exec PROGRAM                 process group, MARK. After one more byte, the stream is the program's
//
// DESCRIPTORS
//
//   worker ──0──▶ shell ──starts──▶ command ──7──▶ cat ──────────────1──▶ worker
//                                      │ └─────6──▶ collect_stderr ──1──▶ worker
//                                      └──────99──▶ notes file, which finish_command reads
//
//   0   Requests.
//   1   Replies. A command inherits neither this nor the requests: its own 0 and 1 are replaced.
//   2   /dev/null.
//   6   The pipe to `collect_stderr`. Open only during a command whose standard error is kept apart.
//   7   The pipe that a command gets as its output. `cat` copies it to 1. Killing `cat` cuts off a background process
//       that still holds the pipe, so that its later output cannot land in another reply.
//   8   The reading end of that pipe, kept while `cat` is killed. `drain` takes it over, which saves such a process
//       from SIGPIPE.
//   98  The script that a command's bash reads first, through BASH_ENV: `WATCH_FOLDER` or `WATCH_PIPELINES`.
//   99  A deleted file to which that script appends notes: "ID cwd FOLDER", "ID stage STATUS" and "ID last STATUS",
//       each ending in NUL.
//       It is the only one of these that a command keeps. Its number is high, to stay clear of a script's own.
import { randomUUID } from "node:crypto";
import { shellWord } from "../../core/protocol/names.js";
import { assignments, words } from "./words.js";

export const newMark = (): string => `<${randomUUID()}>`;

export function frame(script: string): Buffer {
  const body = Buffer.from(script);
  return Buffer.concat([Buffer.from(String(body.length).padStart(10, "0")), body]);
}

/** Reads and evaluates requests. The C locale makes `read -N` count bytes. */
const LOOP = `user_locale=\${LC_ALL-}; unset LC_ALL; LC_ALL=C
serve() { while read -r -N 10 size && read -r -N "$((10#$size))" request; do eval "$request"; done; }
serve`;

/**
 * The command line of a shell. A task can read the memory and descriptors of its user's other processes, unless they
 * run a program that it cannot read. So where it can, a backend passes a copy of bash that has mode 111.
 */
export const shellArgv = (bash = "bash"): string[] => [bash, "--norc", "--noprofile", "-c", LOOP, "cordon-bash"];

export interface ShellSettings {
  /** The workspace's path inside. */
  root: string;
  /** Given to every command, on top of the variables that the shells start with. */
  env: Record<string, string>;
  /** The `cat` that copies commands' output. Like bash, it is best a copy with mode 111. */
  cat?: string;
}

export function startupScript({ root, env, cat = "cat" }: ShellSettings): string {
  const variables = { root, cat, id: "0", watch_folder: WATCH_FOLDER, watch_pipelines: WATCH_PIPELINES };
  return [
    ...Object.entries(variables).map(([name, value]) => `${name}=${shellWord(value)}`),
    `environment() { export PATH ${words(assignments(env))}; }`,
    LIBRARY,
  ].join("\n");
}

/** Read by a command's own bash before the command. It notes the working folder on descriptor 99. */
const WATCH_FOLDER = `unset BASH_ENV; exec 98<&-
__cordon_note() { builtin printf '%s\\0' "$__cordon_id $1" >&99 || :; }
__cordon_note_folder() { [[ $BASHPID != "$$" ]] || __cordon_note "cwd \${PWD-}"; }
trap '{ __cordon_note_folder; } 2>/dev/null' EXIT
`;

/**
 * The same, and also the first stage that failed in a pipeline that passed, and in the last one. `pipefail` would
 * change what the command does. Passing `$_` last keeps its value.
 */
const WATCH_PIPELINES = `${WATCH_FOLDER}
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
__cordon_exit() {
  local stage last=0
  for stage; do [[ $stage == 0 || $stage == 141 ]] || last=$stage; done
  __cordon_stages "$@" ""; __cordon_note "last $last"; __cordon_note_folder
}
trap '{ __cordon_exit "\${PIPESTATUS[@]}"; } 2>/dev/null' EXIT
set -T
trap '{ __cordon_stages "\${PIPESTATUS[@]}" "$_"; } 2>/dev/null' DEBUG RETURN
`;

/** The shell's settings, and the functions that requests call. */
const LIBRARY = `exec 2>/dev/null
set -m
trap : PIPE
umask 022
# The task may be able to write to a folder on its PATH, so the shell's own tools come from the system's.
user_path=$PATH
PATH=/usr/bin:/bin:/usr/local/bin:$PATH
shell=$(type -P bash)
[[ -w /dev/shm ]] && notes=/dev/shm/.cordon-$BASHPID || notes=/tmp/.cordon-$BASHPID
exec 99>>"$notes" && rm -f "$notes"

# enter FOLDER [NAME=VALUE...]: takes on a command's working folder and variables.
enter() {
  cd -- "$1" 2>/dev/null || cd -- "$root"
  shift
  unset OLDPWD
  [[ ! $user_locale ]] || export LC_ALL=$user_locale
  export PATH=$user_path
  environment
  (($# == 0)) || export "$@"
}

# drain [LOG]: discards standard input, or appends it to LOG, for as long as a background process writes to it.
drain() {
  if [[ $1 ]] || ! read -t 0 || read -r -d '' -n 1 -t 1; then
    "$cat" <&0 >>"\${1:-/dev/null}" 99>&- &
    disown
  fi
}

# collect_stderr MARK END: holds standard error until the line MARK, then prints it and END.
collect_stderr() {
  local line text=
  while IFS= read -r line && [[ $line != "$1" ]]; do ((\${#text} > 1000000)) || text+=\${line:0:1000000}$'\\n'; done
  printf '%s%s' "\${text%$'\\n'}" "$2"
  exec >/dev/null
  drain
}

# start_command MARK WATCH COMMAND FOLDER [NAME=VALUE...]: prints the process group, the output and MARK.
# The request first sets id, input and separate_stderr. MARK goes through the output's pipe, behind the output, so
# there is no need to wait for background processes to close that pipe.
start_command() {
  if [[ ! $reuse_pipe || ! -e /proc/$cat_pid ]]; then
    exec 7>&- 7> >(exec "$cat" 6>&- 7>&- 99>&-)
    cat_pid=$!
  fi
  {
    printf '%s\\n' "$BASHPID"
    if [[ $input ]]; then exec < <(exec 6>&- 7>&- </dev/null; printf %s "$input"); else exec </dev/null; fi
    if [[ $separate_stderr ]]; then exec >&7 2>&6; else exec >&7 2>&7; fi
    exec 6>&- 7>&- 98<<<"__cordon_id=$id; $2"
    enter "\${@:4}"
    BASH_ENV=/dev/fd/98 exec -a bash "$shell" -c -- "$3"
  } &
  # With job control on, the wait would end as soon as the command was stopped.
  set +m
  wait "$!"
  status=$?
  set -m
  # If only process 1, this shell and cat are left, nothing else can write to the pipe, and the next command reuses it.
  local processes=(/proc/[0-9]*)
  [[ \${#processes[@]} == 3 && $$ != 1 && -e /proc/$cat_pid ]] && reuse_pipe=1 || reuse_pipe=
  printf %s "$1" >&7 || printf %s "$1"
  [[ $reuse_pipe ]] || exec 8</dev/fd/7 7>&-
}

# finish_command MARK [LOG]: prints the outcome between two MARKs, once no more output can arrive.
finish_command() {
  local note stage=0 last= folder=
  if [[ ! $reuse_pipe ]]; then
    kill -KILL "$cat_pid"
    wait "$cat_pid"
    drain "$2" <&8 8<&- 6>&-
    exec 8<&-
  fi
  while IFS= read -r -d '' note; do
    case $note in
      "$id cwd "*) folder=\${note#* * } ;;
      "$id last "*) last=\${note#* * } ;;
      "$id stage "*) [[ $stage != 0 ]] || stage=\${note#* * } ;;
    esac
  done </dev/fd/99
  : >/dev/fd/99
  printf '%s%s %s %s %s%s' "$1" "$status" "$stage" "\${last:-$stage}" "$folder" "$1"
}

make_parent() { [[ -d \${1%/*}/ ]] || mkdir -p -- "\${1%/*}"; }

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

# read_path PATH BYTES: prints the real path, the kind and the content, with a NUL after the first two.
read_path() {
  resolve "$1"
  printf '%s\\0' "$real"
  if [[ -d $real ]]; then printf 'folder\\0'
  elif [[ -f $real && -r $real ]]; then printf 'file\\0'; head -c "$2" -- "$real"
  elif [[ -e $real || -L $real ]]; then printf 'unreadable\\0'
  else printf 'missing\\0'
  fi
}

# Makes the parent folder, and refuses all but a regular file: opening a named pipe would hang.
prepare_write() {
  make_parent "$1" || return
  [[ ! -e $1 || -f $1 ]] || { printf '%s is not a regular file' "$1"; return 1; }
}
`;
