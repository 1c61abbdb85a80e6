# Rota's completion for bash, from `rota --install-completion`. Format 1.
# The answer's first line says what belongs at the cursor. Any further lines are words, already quoted.
_rota_complete() {
    local lines program=${1/#\~\//$HOME/}
    mapfile -t lines < <(_ROTA_SHELL=bash _ROTA_LINE="${COMP_LINE:0:COMP_POINT}" _ROTA_WORD="$2" \
        command "$program" 2>/dev/null </dev/null)
    COMPREPLY=("${lines[@]:1}")
    case ${lines[0]-} in
        files) compopt -o default ;;
        folders) compopt -o dirnames ;;
        programs) compopt -o filenames -o default; mapfile -t COMPREPLY < <(compgen -c -- "$2") ;;
    esac
}
complete -F _rota_complete rota
