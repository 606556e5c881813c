from harbatch.cli import main

main()
