#!/bin/sh
# Turns a page of docs/man into roff. A line "; options of PROGRAM" or "; commands of PROGRAM" in it
# becomes what that program's --help says.
# Usage: man.sh BUILD PAGE.scd
set -eu
PATH=$(cd "$1/bin" && pwd):$PATH

command_names() {
    "$1" --help | sed -n '/^Commands:/,/^$/s/^  \([a-z][a-z-]*\).*/\1/p'
}

option_lines() {
    "$@" --help | grep -E '^ +-'
}

# A paragraph for each: its name and value, then its meaning.
options() {
    {
        option_lines "$1"
        for command in $(command_names "$1"); do option_lines "$1" "$command"; done
    } | sort -u | sed -E 's/^ +//; s/[\\_*]/\\&/g
        /  /!s/^((-., )?[a-z-]+( [A-Z][^ ]*)?) ([a-z])/\1  \4/
        s/^([^ ,]+(, [^ ,]+)*)/*\1*/; s/  +/\n\t/; s/$/\n/'
}

commands() {
    global=$(option_lines "$1")
    for command in $(command_names "$1"); do
        "$1" "$command" --help | sed -En 's/[\\_*]/\\&/g; s/ *$//
            1s/^Usage: (.*) \[OPTION\]\.\.\./*\1*/p; 2s/^ *(.*)/\t\u\1./p'
        option_lines "$1" "$command" | grep -vxF "$global" | grep -Eo '^ +(-., )?--[a-z0-9-]+' |
            paste -sd , | sed -E 's/ +/ /g; s/.+/\tTakes&./; s/$/\n/'
    done
}

while IFS= read -r line; do
    case $line in
    '; options of '*) options "${line##* }" ;;
    '; commands of '*) commands "${line##* }" ;;
    *) printf '%s\n' "$line" ;;
    esac
done <"$2" | scdoc
