from crackgauge.cli import main

main(prog_name="crackgauge")
