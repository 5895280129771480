"""Draws ratios as bars, in SVG."""

import html
from collections.abc import Mapping

from tf_opkit._bench import timing

# Pixels: for labels, for a ratio of 1, for a bar.
_LEFT, _UNIT, _ROW = 330, 300, 20
_LONGEST = 1.5  # A bar is cut at this ratio.


def svg(
  tables: Mapping[str, Mapping[str, timing.Ratio]], peer_name: str = "the peer"
) -> str:
  """Returns a bar for each median, with a line across its interval."""
  parts, y = [], 24
  for title, ratios in tables.items():
    parts.append(
      f'<text x="10" y="{y}" font-weight="bold">{html.escape(title)}</text>'
    )
    for work, ratio in ratios.items():
      y += _ROW
      median, low, high = (_LEFT + _UNIT * min(x, _LONGEST) for x in ratio)
      color = "#e0917a" if ratio.low > 1 else "#7aa6d6"
      parts += [
        f'<text x="20" y="{y}">{html.escape(work.replace("`", ""))}</text>',
        f'<text x="{_LEFT - 8}" y="{y}" text-anchor="end">{ratio.median:.2f}</text>',
        f'<path d="M{_LEFT} {y - 4}H{median:.0f}" stroke="{color}" stroke-width="14"/>',
        f'<path d="M{low:.0f} {y - 4}H{high:.0f}" stroke="#222"/>',
      ]
    y += 3 * _ROW // 2
  peer = _LEFT + _UNIT
  return "\n".join(
    [
      f'<svg xmlns="http://www.w3.org/2000/svg" width="{peer + 160}" height="{y + 10}"'
      ' font-family="sans-serif" font-size="12">',
      '<rect width="100%" height="100%" fill="#fff"/>',
      *parts,
      f'<path d="M{peer} 10V{y - 14}" stroke="#b33" stroke-dasharray="4"/>',
      f'<text x="{peer}" y="{y}" text-anchor="middle">'
      f"{peer_name}'s time; shorter is faster</text>",
      "</svg>\n",
    ]
  )
