from sclapa_cli.commands.main import main

main()
