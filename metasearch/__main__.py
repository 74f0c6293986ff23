from metasearch.cli.main import main

main()
