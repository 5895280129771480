"""`opkit debug`: `launch` starts `child`, where `_load.debugging` notes a crash."""
