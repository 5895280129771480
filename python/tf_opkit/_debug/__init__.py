"""`opkit debug`: `launch` starts `child`, where `watching` notes any crash."""
