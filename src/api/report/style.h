#pragma once

#include <string_view>

namespace dgm::report {

constexpr std::string_view kStyleSheet = R"css(
:root { --data: #2f6db5; --samples: #e2701f; --ink: #1f2733; --soft: #66707f; --rule: #dfe3ea }
body { margin: 0 auto; padding: 32px 24px; max-width: 1080px; font: 15px/1.45 system-ui, sans-serif; color: var(--ink); background: #f6f7f9 }
h1 { margin: 0; font-size: 26px; overflow-wrap: anywhere }
h2 { margin: 36px 0 2px; font-size: 19px }
h3 { margin: 0; font-size: 14px; overflow-wrap: anywhere }
p, small { color: var(--soft) }
p { margin: 2px 0 12px }
small { display: block; margin-bottom: 6px; font-size: 12px; overflow-wrap: anywhere }
.cards { display: grid; gap: 12px; grid-template-columns: repeat(auto-fill, minmax(230px, 1fr)) }
.cards.wide { grid-template-columns: repeat(auto-fill, minmax(min(420px, 100%), 1fr)) }
.cards.flowing { display: block; columns: 230px; column-gap: 12px }
.flowing .card { break-inside: avoid; margin-bottom: 12px }
.card { padding: 12px 14px; border: 1px solid var(--rule); border-radius: 8px; background: white; min-width: 0; overflow-x: auto }
.card strong { font-size: 21px; font-weight: 600 }
.pair { display: grid; grid-template-columns: 1fr 1fr }
.legend { margin: 4px 0 0; font-size: 13px; text-align: center }
.legend b { margin: 0 7px }
img { width: 100%; image-rendering: pixelated }
text { font-size: 10.5px; fill: var(--soft) }
text.title { font-size: 11.5px; fill: var(--ink); text-anchor: middle }
path { fill: none; stroke: currentColor }
.axis { color: #a5adba }
.line { stroke-width: 1.6; stroke-linejoin: round }
.faint { stroke-width: 1; stroke-dasharray: 3 3 }
.filled { fill: currentColor; fill-opacity: .35; stroke: none }
.dots { stroke-width: 2.2; stroke-linecap: round; opacity: .65 }
.over { color: #17345c; stroke-width: 1.8 }
.data, .c0 { color: var(--data) }
.samples, .c1 { color: var(--samples) }
.c2 { color: #2c9465 } .c3 { color: #9153b8 } .c4 { color: #c23f5a } .c5 { color: #7d7419 }
.bars { display: grid; grid-template-columns: 1fr 42px; align-items: center; margin-top: 3px; font-size: 12px }
.bars span { grid-column: span 2; overflow: hidden; text-overflow: ellipsis; white-space: nowrap }
.bars i { height: 7px; border-radius: 2px; background: currentColor }
.bars em { font-size: 10px; font-style: normal; line-height: 1.1; text-align: right; color: var(--soft) }
table { width: 100%; border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums }
th, td { padding: 4px 8px; border-bottom: 1px solid var(--rule); text-align: right; white-space: nowrap }
td.anomalous { background: #fde8d3; font-weight: 600 }
)css";

}  // namespace dgm::report
