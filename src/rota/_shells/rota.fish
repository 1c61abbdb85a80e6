# Rota's completion for fish, from `rota --install-completion`. Format 1.
# The answer's first line says what belongs at the cursor. Any further lines are a word, a tab and a description.
function __rota_complete
    set -l word (commandline -ct)
    set -l program (string replace -r '^~/' "$HOME/" -- (commandline -opc)[1])
    set -l line (commandline -cp | string collect)
    set -l lines (env _ROTA_SHELL=fish _ROTA_LINE="$line" $program 2>/dev/null </dev/null)
    switch "$lines[1]"
        case files
            complete -C"__rota_any_file $word"
        case folders
            complete -C"__rota_any_file $word" | string match -r '.*/$'
        case programs
            complete -C"$word"
        case words
            string join \n -- $lines[2..]
    end
end
complete --command rota --no-files --keep-order --arguments '(__rota_complete)'
