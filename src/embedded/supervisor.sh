# shellcheck shell=sh
# Runs a server and stops it when standard input closes, which happens however the parent ends.
# Usage: supervisor.sh SIGNAL PROGRAM [ARGUMENT...]
# Standard input is a socket, on which the server's process id is sent back. Standard error is
# the log. Standard output is only held open until the server has ended.

signal=$1
shift
umask 077
exec 3<&0
"$@" </dev/null >&2 3<&- &
server=$!
trap '' HUP PIPE TERM
echo "$server" >&3

(
    read -r _ <&3
    kill -s "$signal" "$server"
    kill -s CONT "$server"
    sleep 30
    kill -s KILL "$server"
) >/dev/null 2>&1 &

wait "$server"
# The whole process group: the watcher above, the server's helpers and this shell.
kill -s KILL 0
