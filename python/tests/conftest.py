"""Lets pytest run absl tests, whose helpers read flags that absl's runner parses."""

from absl import flags

flags.FLAGS.mark_as_parsed()
