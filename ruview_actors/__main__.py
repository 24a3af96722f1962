from ruview_actors.cli.main import main

main()
