# shellcheck shell=bash
# Completes burpmq's commands and options, which it learns from --help, and the names of clients
# and servers, for which it asks the broker.

# Runs a command with the credentials and the server that the line names so far.
_burpmq_ask() {
    local i word value
    local -a options=()
    for ((i = 1; i < COMP_CWORD - 1; i++)); do
        word=${COMP_WORDS[i]} value=${COMP_WORDS[i + 1]}
        [[ $value == = ]] && value=${COMP_WORDS[i + 2]}
        [[ $word == @(-c|--config|--creds|--server) ]] && options+=("$word" "${value/#\~/$HOME}")
    done
    "$program" "$1" --timeout 2 --max-age 60 "${options[@]}" 2>/dev/null
}

# compgen expands its words, so a name is offered only if a shell would take it literally.
_burpmq_plain() {
    LC_ALL=C grep -xE '[[:alnum:]._@/+-]+'
}

_burpmq_servers() {
    _burpmq_ask status | awk 'NR > 1 && $2 ~ /^(up|starting|down)$/ { print $1 }' | _burpmq_plain
}

# Each as CLIENT. Once something has been typed, also as SERVER/CLIENT.
_burpmq_clients() {
    _burpmq_ask clients | awk -v typed="${current:+1}" '
        NR > 1 && $3 ~ /^(good|running|old|failed|shrunk|empty|unknown|never)$/ {
            print $2
            if (typed) print $1 "/" $2
        }' | _burpmq_plain
}

# What the next argument of the command may be.
_burpmq_arguments() {
    local arguments=${typed#* "$command" } usage
    arguments=$(sed -E 's/(^| )(-c|--config|--creds|--server)( =)? [^ ]+//g' <<<"$arguments")
    usage=$("$program" "$command" --help 2>/dev/null | head -n 1)
    case $(tr ' ' '\n' <<<"$arguments" | grep -c '^[^-]'):$usage in
    0:*CLIENT*) _burpmq_clients ;;
    1:*" log "*) echo latest failed ;;
    1:*"[N"* | 2:*"[M]"*) echo latest ;;
    esac
}

_burpmq() {
    local program=$1 current=$2 previous=$3 name command='' choices=''
    local typed=" ${COMP_WORDS[*]:1:COMP_CWORD-1} "
    local -a names
    mapfile -t names < <("$program" --help 2>/dev/null |
        sed -En '/^Options:/q; s/^  ([a-z]+( [a-z]+)?)( .*)?$/\1/p')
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
    --server) choices=$(_burpmq_servers) ;;
    --only | --exclude | --client) choices=$(_burpmq_clients) ;;
    --endpoint | --listen | --max-age | --timeout | --warn | --crit | --label | --depth) ;;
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
        else
            choices=$(_burpmq_arguments)
        fi
        ;;
    esac
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$current" | sort -u)
}

complete -F _burpmq burpmq
