"""`opkit debug`: `launch` starts `child`, where `_load.debugging` records a crash."""
