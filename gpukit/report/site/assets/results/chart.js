// A case's history as a chart, drawn by uPlot. The mouse, a finger or the arrow keys choose the point that is described.

import uPlot from '../vendor/uplot/uPlot.esm.js';
import {h, joined, pill} from './page.js';
import {quantity, ticks} from './units.js';

const LOGARITHMIC_FROM = 10; // the ratio between the largest and the smallest value
const LEAST_SPAN = 0.05; // of the axis, as a share of the value, so that drift does not look like a change
const NEAR = 12; // pixels from a point within which a click opens its commit

const style = h('link', {rel: 'stylesheet', href: new URL('../vendor/uplot/uPlot.min.css', import.meta.url)});
await new Promise((done) => document.head.append(Object.assign(style, {onload: done, onerror: done})));

const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--gk-${name}`);

export function chart(page, data, curve, points) {
    const shown = {peer: curve.peer && page.get('peer') !== 'off', limit: curve.limit && page.get('limit') !== 'off'};
    const columns = () => [
        points.map((_, i) => i),
        ...['value', 'high', 'low'].map((key) => points.map((point) => (point.isOwn ? point[key] : undefined))),
        points.map((point) => (shown.peer ? (curve.peer.stated ?? point.peer ?? undefined) : null)),
        points.map(() => (shown.limit ? curve.limit : null)),
    ];
    const numbers = columns().slice(1).flat().filter(Number.isFinite);
    const [least, most] = [Math.min, Math.max].map((pick) => numbers.reduce((a, b) => pick(a, b)));
    shown.log = least > 0 && (page.get('log') ? page.get('log') === 'on' : most / least > LOGARITHMIC_FROM);

    const readout = h('div', {class: 'gk-readout', 'aria-live': 'polite'});
    const area = h('div', {
        class: 'gk-chart',
        tabindex: 0,
        role: 'group',
        keydown: press,
        'aria-label': `The history of ${data.label}. The arrow keys choose a commit, and Enter opens it.`,
    });
    let plot = null;
    let current = points.findLastIndex((point) => point.isOwn);

    function choose(index) {
        const point = points[(current = index)];
        const peer = point.peer !== null && `${curve.peer.name} ${quantity(point.peer, data.unit)}`;
        readout.replaceChildren(
            h('div', {}, page.commitLink(point.commit.id), ' ', point.commit.subject),
            h(
                'div',
                {},
                joined([
                    point.isOwn && h('strong', {}, point.text),
                    peer,
                    point.commit.date,
                    point.change && pill(point.change),
                ]),
            ),
            ...(point.change?.causes ?? point.mark ?? []).map((line) => h('small', {}, line)),
        );
    }

    const open = () => location.assign(page.address('commit', {id: points[current].commit.id}));
    const position = (index) => ({
        left: plot.valToPos(index, 'x'),
        top: plot.valToPos(points[index].value ?? plot.scales.y.min, 'y'),
    });

    function press(event) {
        const index = {ArrowLeft: current - 1, ArrowRight: current + 1, Home: 0, End: points.length - 1}[event.key];
        if (event.key === 'Enter') open();
        if (!points[index] || event.altKey || event.metaKey) return;
        event.preventDefault();
        choose(index);
        plot.setCursor(position(index), false);
    }

    function click(event) {
        const box = plot.over.getBoundingClientRect();
        const [left, top] = [event.clientX - box.left, event.clientY - box.top];
        const before = current;
        choose(plot.posToIdx(left));
        const near = Math.hypot(position(current).left - left, position(current).top - top) < NEAR;
        if (near && current === before) open(); // a finger cannot hover, so its first tap only chooses
    }

    function draw() {
        plot?.destroy();
        if (!area.clientWidth) return;
        const size = {width: area.clientWidth, height: area.clientHeight};
        const hooks = {
            drawAxes: [(own) => drawMarks(own, points)],
            draw: [(own) => drawChanges(own, points)],
            setCursor: [(own) => own.cursor.idx != null && choose(own.cursor.idx)],
        };
        plot = new uPlot({...size, ...options(data, curve, points, shown, least), hooks}, columns(), area);
        plot.over.addEventListener('click', click);
    }

    const toggle = (key, title, ...swatch) =>
        h(
            'label',
            {},
            h('input', {
                type: 'checkbox',
                checked: shown[key] && '',
                change(event) {
                    shown[key] = event.target.checked;
                    page.set({[key]: shown[key] ? key === 'log' && 'on' : 'off'});
                    draw();
                },
            }),
            swatch,
            title,
        );
    const swatch = (kind) => h('span', {class: `gk-swatch gk-swatch-${kind}`});
    const legend = h(
        'div',
        {class: 'gk-legend'},
        h(
            'span',
            {},
            swatch('own'),
            page.settings.project,
            points.some((point) => point.low !== point.high) && ', with its quartiles',
        ),
        curve.marks.length > 0 && h('span', {}, swatch('mark'), 'machine code changed'),
        points.some((point) => point.change) && h('span', {}, swatch('change'), 'a change'),
        curve.peer && toggle('peer', curve.peer.name, swatch('peer')),
        curve.limit && toggle('limit', 'hardware’s limit', swatch('limit')),
        least > 0 && toggle('log', 'log scale'),
    );

    new ResizeObserver(draw).observe(area);
    new MutationObserver(draw).observe(document.body, {attributeFilter: ['data-md-color-scheme']});
    choose(current);
    return [legend, area, readout];
}

function options(data, curve, points, shown, least) {
    const axis = {
        stroke: colour('muted'),
        grid: {stroke: colour('line'), width: 1},
        ticks: {show: false},
        font: '12px sans-serif',
    };
    const edge = {stroke: 'transparent', points: {show: false}};
    const dots = (name, size) => ({show: points.length < 200 ? true : undefined, size, fill: colour(name)});
    const padded = (_, min, max) => {
        if (shown.log) return [min / 1.2, max * 1.2];
        const span = Math.max(max - min, LEAST_SPAN * Math.abs(max)) || 1;
        const bottom = (min + max) / 2 - 0.6 * span;
        return [least < 0 ? bottom : Math.max(bottom, 0), (min + max) / 2 + 0.6 * span];
    };
    const margin = (_, min, max) =>
        points.length > 1 ? [min - 0.03 * (max - min) - 0.2, max + 0.03 * (max - min) + 0.2] : [-1, 1];
    return {
        legend: {show: false},
        cursor: {y: false},
        padding: [12, 24, 0, 0],
        scales: {x: {time: false, range: margin}, y: {distr: shown.log ? 3 : 1, range: padded}},
        axes: [
            {
                ...axis,
                grid: {show: false},
                size: 30,
                space: 75,
                incrs: [1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10000, 50000],
                values: (_, splits) => splits.map((i) => points[i]?.commit.id.slice(0, 8) ?? ''),
            },
            {
                ...axis,
                size: 66,
                values: (_, splits) => ticks(splits, data.unit),
                ...(shown.log && {splits: logTicks, filter: (_, all) => all}),
            },
        ],
        series: [
            {},
            {stroke: colour('win'), width: 2, points: dots('win', 7)},
            edge,
            edge,
            {stroke: colour('peer'), width: 2, points: curve.peer?.stated ? {show: false} : dots('peer', 5)},
            {stroke: colour('muted'), width: 1.5, dash: [6, 4], points: {show: points.length === 1}},
        ],
        bands: [{series: [2, 3], fill: `${colour('win')}40`}],
    };
}

// The roundest values that have room on a logarithmic axis. uPlot's own need an axis that ends at a round value.
function logTicks(plot, _, min, max) {
    const [first, last] = [min, max].map((value) => Math.floor(Math.log10(value)));
    const powers = Array.from({length: last - first + 1}, (__, i) => 10 ** (first + i));
    const digits = [
        1,
        5,
        2,
        3,
        ...Array.from({length: 90}, (__, i) => 1 + i / 10).sort((a, b) => (a % 1 > 0) - (b % 1 > 0)),
    ];
    const room = Math.log(max / min) / 7;
    const kept = [];
    for (const value of digits.flatMap((digit) => powers.map((power) => digit * power))) {
        if (value >= min && value <= max && kept.every((other) => Math.abs(Math.log(other / value)) > room))
            kept.push(value);
    }
    return kept.sort((a, b) => a - b);
}

function drawMarks(plot, points) {
    const {ctx, bbox} = plot;
    const unit = devicePixelRatio;
    ctx.save();
    ctx.strokeStyle = ctx.fillStyle = colour('mark');
    ctx.lineWidth = unit;
    ctx.setLineDash([2 * unit, 3 * unit]);
    points.forEach((point, i) => {
        const x = plot.valToPos(i, 'x', true);
        if (!point.mark || x < bbox.left || x > bbox.left + bbox.width) return;
        ctx.stroke(new Path2D(`M ${x} ${bbox.top} v ${bbox.height}`));
        ctx.fill(new Path2D(`M ${x} ${bbox.top} l ${-5 * unit} ${-9 * unit} h ${10 * unit} z`));
    });
    ctx.restore();
}

function drawChanges(plot, points) {
    const {ctx, bbox} = plot;
    ctx.save();
    ctx.lineWidth = 2 * devicePixelRatio;
    ctx.setLineDash([]);
    points.forEach((point, i) => {
        const x = plot.valToPos(i, 'x', true);
        if (!point.change || x < bbox.left || x > bbox.left + bbox.width) return;
        ctx.strokeStyle = colour(point.change.tone);
        ctx.beginPath();
        ctx.arc(x, plot.valToPos(point.value ?? plot.scales.y.min, 'y', true), 7 * devicePixelRatio, 0, 2 * Math.PI);
        ctx.stroke();
    });
    ctx.restore();
}
