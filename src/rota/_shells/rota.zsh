# Rota's completion for zsh, from `rota --install-completion`. Format 1.
# The answer's first line says what belongs at the cursor. Any further lines are WORD:DESCRIPTION.
_rota_complete() {
    local -a lines
    local program=${${(Q)words[1]}/#\~\//$HOME/}
    lines=("${(@f)$(_ROTA_SHELL=zsh _ROTA_LINE="${words[1,CURRENT-1]} $QIPREFIX$PREFIX" \
        command "$program" 2>/dev/null </dev/null)}")
    case $lines[1] in
        files) compset -P 1 '-*='; _files ;;
        folders) compset -P 1 '-*='; _files -/ ;;
        programs) _command_names -e ;;
        words) shift lines; _describe -V rota lines ;;
        *) return 1 ;;
    esac
}
(( $+functions[compdef] )) || { autoload -Uz compinit && compinit -i; }
compdef _rota_complete rota
