"""Makes one result of an op's checks on the CPU and on the GPU."""

import dataclasses

from tf_opkit._check.fuzz import report
from tf_opkit._check.fuzz.parent import campaign


def _key(finding: report.Finding) -> tuple[str, ...]:
  """Returns a key that is equal where both devices ran the same code."""
  if finding.part == "kernel":
    return finding.device, finding.check, finding.place
  return finding.part, finding.check


def with_skipped(result: campaign.Result, *texts: str) -> campaign.Result:
  """Adds to what was left out."""
  row = dataclasses.replace(result.row, skipped=(*result.row.skipped, *texts))
  return dataclasses.replace(result, row=row)


def merged(cpu: campaign.Result, gpu: campaign.Result) -> campaign.Result:
  """Returns the result of both. The op fails if it does on either."""
  known = set(map(_key, cpu.findings))
  findings = [*cpu.findings, *(x for x in gpu.findings if _key(x) not in known)]
  idle = [x for x in (cpu, gpu) if x.row.status == "not exercised"]
  main = gpu if cpu.row.status == "not exercised" else cpu
  skipped = [
    *cpu.row.skipped,
    *(f"on the GPU, {text}" for text in gpu.row.skipped),
  ]
  if len(idle) == 1:
    skipped.append(
      f"its {'GPU' if main is cpu else 'CPU'} kernel. {idle[0].row.reason}"
    )
  row = dataclasses.replace(
    main.row,
    status="failed" if gpu.row.status == "failed" else main.row.status,
    accepted=cpu.row.accepted + gpu.row.accepted,
    refused=cpu.row.refused + gpu.row.refused,
    devices=cpu.row.devices + gpu.row.devices,
    skipped=tuple(skipped),
  )
  blocks = cpu.blocks | gpu.blocks
  return dataclasses.replace(main, row=row, findings=findings, blocks=blocks)
