# Completion for pretune and pretuned. Commands, options and their values come from --help.
# shellcheck shell=bash

_pretune_offer() {
    mapfile -t COMPREPLY < <(compgen "$@" -- "$current")
}

# The words of "a, b (the default) or c", where that is all of the text or follows a colon.
_pretune_choices() {
    sed -nE 's/ \([^)]*\)//g; s/.*: //; /^([a-z0-9_-]+, )*[a-z0-9_-]+ or [a-z0-9_-]+$/s/,| or / /gp'
}

# From a line of the help, less the option's name.
_pretune_offer_value() {
    case $1 in
    DIR*) compopt -o filenames 2>/dev/null; _pretune_offer -d ;;
    FILE* | PATH* | EXE*) compopt -o filenames 2>/dev/null; _pretune_offer -f ;;
    TYPE*) _pretune_offer_types ;;
    *) _pretune_offer -W "$(sed -E 's/  +/\n/' <<<"$1" | _pretune_choices)" ;;
    esac
}

_pretune_offer_types() {
    local real
    real=$(realpath "$(command -v "$program")")
    _pretune_offer -W "$(grep -so '^[a-z0-9_]\+' "${real%/*}/../share/pretune/problems/types.txt" | sort -u)"
}

_pretune_offer_program() {
    if declare -F _command_offset >/dev/null; then
        _command_offset "$1"
    elif (($1 == COMP_CWORD)); then
        _pretune_offer -c
    else
        _pretune_offer_value FILE
    fi
}

# What follows the option in $help, if it takes a value.
_pretune_value_of() {
    [[ $1 =~ ^--?[a-z0-9-]+$ ]] &&
        sed -nE "s/^ +$1 ([^ ].*)/\1/p; s/^ +--[a-z-]+ ([A-Z]+ +also $1:)/\1/p" <<<"$help" | grep .
}

_pretune() {
    local program=${1/#\~/$HOME} current=${COMP_WORDS[COMP_CWORD]} previous=$3
    local help usage word value i command='' arguments=0
    COMPREPLY=()
    help=$("$program" --help 2>/dev/null) || return

    # Bash makes three words of --name=value.
    [[ $current != = ]] || current=
    [[ $previous != = ]] || previous=${COMP_WORDS[COMP_CWORD - 2]}
    for ((i = 1; i <= COMP_CWORD; i++)); do
        word=${COMP_WORDS[i]}
        if [[ $word == -* ]] && ((i < COMP_CWORD)); then
            if _pretune_value_of "$word" >/dev/null; then
                [[ ${COMP_WORDS[++i]} != = ]] || ((i++))
            fi
        elif [[ $command == run && $word != -* ]]; then
            _pretune_offer_program "$i"
            return
        elif [[ -n $command ]]; then
            ((++arguments))
        elif ((i < COMP_CWORD)); then
            command=$word
            help=$("$program" "$command" --help 2>/dev/null)
        fi
    done

    usage=${help%%$'\n'*}
    if value=$(_pretune_value_of "$previous"); then
        _pretune_offer_value "$value"
    elif [[ $current == -* || $program == *pretuned ]]; then
        _pretune_offer -W "$(grep -Eo '^ +(-[a-z0-9-]+,? ?)+' <<<"$help" | tr -d ,)"
    elif [[ -z $command ]]; then
        _pretune_offer -W "$(sed -n '/^Commands:/,/^$/s/^  \([a-z-]*\).*/\1/p' <<<"$help")"
    elif [[ $command == libs ]] && ((arguments == 1)); then
        _pretune_offer -W 'add remove'
    elif [[ $command == libs ]]; then
        _pretune_offer_value DIR
    elif [[ $usage == *FILE* ]]; then
        _pretune_offer_value FILE
    elif [[ $usage == *PROBLEM* ]] && ((arguments == 1)); then
        _pretune_offer_types
    fi
}

complete -F _pretune pretune pretuned
