from rota._cli import main

main()
