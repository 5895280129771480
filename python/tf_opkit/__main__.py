"""`python -m tf_opkit` is the `opkit` command."""

from tf_opkit._cli import main

main.opkit(prog_name="opkit")
