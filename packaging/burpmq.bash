# shellcheck shell=bash
# Completes burpmq's commands and options, which it learns from --help.

_burpmq() {
    local program=$1 current=$2 previous=$3 name command='' choices=''
    local typed=" ${COMP_WORDS[*]:1:COMP_CWORD-1} "
    local -a names
    mapfile -t names < <("$program" --help 2>/dev/null |
        sed -En '/^Commands:/,/^$/ s/^  ([a-z]+( [a-z]+)?)( .*)?$/\1/p')
    for name in "${names[@]}"; do
        # The first one counts: what follows may be a pattern, as in `find status`.
        [[ $typed == *" $name "* && (-z $command || ${typed%% "$command" *} == *" $name"*) ]] &&
            command=$name
    done

    COMPREPLY=()
    case $previous in
    -c | --config | --creds | --out | --cursor | --to | --tar | --password-file)
        compopt -o default 2>/dev/null
        return 0
        ;;
    --owner | --user) choices=$(compgen -u) ;;
    --allow) choices=restore ;;
    --role) choices='client worker admin' ;;
    --log) choices='backup restore verify backup_stats restore_stats verify_stats' ;;
    --server | --endpoint | --listen | --max-age | --timeout | --warn | --crit) ;;
    --only | --label | --exclude | --client | --depth) ;;
    --against) choices=latest ;;
    --exec) choices=$(compgen -c -- "$current") ;;
    --since) choices='1h 24h 7d 30d' ;;
    --type) choices=$("$program" events --help 2>/dev/null |
        sed -n '/^Types:/,/^$/ {s/^Types://; s/[,.]//gp}') ;;
    key) choices=$(printf '%s\n' "${names[@]}" | sed -n 's/^key //p') ;;
    *)
        if [[ $current == -* ]]; then
            # shellcheck disable=SC2086 # a command may be two words
            choices=$("$program" $command --help 2>/dev/null |
                sed -En 's/^ +(-., )?(--[a-z-]+).*/\2/p')
        elif [[ -z $command ]]; then
            choices=${names[*]%% *}
        elif [[ $typed == *" log $previous " ]]; then
            choices='latest failed'
        elif [[ $typed == *" "@(ls|du|diff|get|cat)" $previous " ||
            $typed == *" diff ${COMP_WORDS[COMP_CWORD - 2]} $previous " ]]; then
            choices=latest
        fi
        ;;
    esac
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$current" | sort -u)
}

complete -F _burpmq burpmq
