from offramp_testbed.cli import main

main()
