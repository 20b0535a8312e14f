from loopreplay.cli import main

main()
