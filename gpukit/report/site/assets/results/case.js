// One case: its history beside its peer and limit, its kernels, and its changes.

import {changeTable} from './changes.js';
import {choice, counted, h, joined} from './page.js';
import {table} from './table.js';
import {quantity} from './units.js';

export async function oneCase(page) {
    const missing = 'The site has no such case. It may have been renamed; the list of cases has those that there are.';
    const [data, {commits}] = await Promise.all([
        page.load(`cases/${encodeURIComponent(page.get('id'))}.json`, missing),
        page.load('commits.json'),
    ]);
    page.retitle(data.label);
    const body = h('div', {});
    const show = async (curve) => body.replaceChildren(h('div', {}, await curveView(page, data, curve, commits)));
    const first =
        data.curves.find((curve) => curve.title === page.get('on')) ??
        data.curves.find((curve) => curve.place === page.get('on')) ??
        data.curves.find((curve) => curve.machine === page.get('machine')) ??
        data.curves[0];
    await show(first);
    const select = (on) => {
        page.set({on});
        show(data.curves.find((curve) => curve.title === on));
    };
    const titles = data.curves.map((curve) => [curve.title, curve.title]);
    return [
        h(
            'p',
            {class: 'gk-long'},
            joined([data.work, data.name !== data.label && data.name, titles.length === 1 && first.title]),
        ),
        titles.length > 1 && h('div', {class: 'gk-controls'}, choice('Machine', titles, first.title, select)),
        body,
    ];
}

async function curveView(page, data, curve, commits) {
    const points = pointsOf(data, curve, commits);
    const own = points.filter((point) => point.isOwn);
    const marked = own.filter((point) => point.mark).reverse();
    const hidden = curve.hidden > 0 && `${counted(curve.hidden, 'result')} of another workload or branch left out.`;
    return [
        own.length ? figures(page, data, curve, points) : h('p', {}, 'The current workload has no results here.'),
        own.some((point) => point.value !== null) && (await chartOrReason(page, data, curve, points)),
        h(
            'p',
            {class: 'gk-note'},
            joined(
                [
                    `${data.higher_is_better ? 'Higher' : 'Lower'} is better.`,
                    curve.peer?.source && `${curve.peer.name} is a stated baseline: ${curve.peer.source}.`,
                    hidden,
                    curve.graph &&
                        h('a', {href: `${page.settings.graphs}index.html#${curve.graph}`}, 'Open it in asv’s graphs'),
                ],
                ' ',
            ),
        ),
        h('h2', {}, 'Changes'),
        curve.changes.rows.length
            ? changeTable(page, curve.changes, {ofOneCase: true})
            : h('p', {}, 'None beyond the drift between runs.'),
        curve.kernels && [h('h2', {}, 'Kernels'), kernels(page, curve.kernels, commits)],
        marked.length > 0 && [
            h('h2', {}, 'Machine code'),
            table(page, {
                rows: marked,
                columns: [
                    {key: 'commit', title: 'First timed at', cell: (point) => named(page, point.commit)},
                    {
                        key: 'cause',
                        title: 'What changed',
                        cell: (point) => point.mark.map((line) => h('small', {}, line)),
                    },
                ],
            }),
        ],
        h(
            'details',
            {class: 'gk-results'},
            h('summary', {}, `All ${counted(own.length, 'result')}`),
            table(page, {
                rows: [...own].reverse(),
                columns: [
                    {key: 'case', title: 'Commit', cell: (point) => named(page, point.commit)},
                    {key: 'value', title: 'Value', cell: (point) => point.text},
                ],
            }),
        ),
    ];
}

const named = (page, commit) => [page.commitLink(commit.id), ' ', commit.subject, h('small', {}, commit.date)];

// A point for each commit on which the case or its peer has a result, oldest first.
function pointsOf(data, curve, commits) {
    const points = new Map();
    const at = (number) => {
        if (!points.has(number))
            points.set(number, {number, commit: commits[number], value: null, low: null, high: null, peer: null});
        return points.get(number);
    };
    curve.commits.forEach((number, i) => {
        const value = curve.values[i];
        // Quartiles that were estimated from an imported deviation can lie below zero.
        const [low, high] = [curve.q25[i], curve.q75[i]].map((share) =>
            value === null ? null : value * Math.max(1 + share / 1e4, 0.01),
        );
        const spread = high !== low ? ` ± ${((curve.q75[i] - curve.q25[i]) / 200).toFixed(1).replace('-', '')}%` : '';
        const text = value === null ? (curve.states[number] ?? 'no number') : quantity(value, data.unit) + spread;
        Object.assign(at(number), {isOwn: true, value, low, high, text});
    });
    curve.peer?.commits?.forEach((number, i) => {
        if (curve.peer.values[i] !== null) at(number).peer = curve.peer.values[i];
    });
    for (const mark of curve.marks) at(mark.commit).mark = mark.causes;
    for (const row of curve.changes.rows) {
        const point = points.get(curve.changes.ranges[row.range].number);
        if (point) point.change = row;
    }
    return [...points.values()].sort((a, b) => a.number - b.number);
}

function figures(page, data, curve, points) {
    const newest = points.findLast((point) => point.isOwn);
    const peer =
        curve.peer && (curve.peer.stated ?? newest.peer ?? points.findLast((point) => point.peer !== null)?.peer);
    const figure = (title, value, note) =>
        h('div', {}, h('small', {}, title), h('strong', {}, value), h('small', {}, note));
    const factor = (ratio) =>
        `${quantity(Math.max(ratio, 1 / ratio), 'unit', true)}× ${ratio > 1 ? 'slower' : 'faster'}`;
    const peerName = curve.peer?.case
        ? page.link('case', {id: curve.peer.case, machine: curve.machine}, curve.peer.name)
        : curve.peer?.name;
    return h(
        'div',
        {class: 'gk-figures'},
        figure('Newest', newest.text, joined([page.commitLink(newest.commit.id), curve.reason])),
        peer && figure(peerName, quantity(peer, data.unit), newest.value > 0 && factor(peer / newest.value)),
        curve.limit &&
            figure(
                'Hardware’s limit',
                quantity(curve.limit, data.unit),
                newest.value > 0 && `${Math.round((100 * curve.limit) / newest.value)}% reached`,
            ),
    );
}

async function chartOrReason(page, data, curve, points) {
    const module = await import('./chart.js').catch(() => null);
    if (!module)
        return h(
            'p',
            {class: 'gk-lack'},
            'The site was built without its library of charts. All results are listed below.',
        );
    return module.chart(page, data, curve, points);
}

function kernels(page, {commit, parts}, commits) {
    const facts = (part) =>
        Object.entries(part.facts)
            .filter(([, value]) => value)
            .map(([key, value]) => `${key} ${value}`);
    const share = (part) =>
        h(
            'div',
            {class: 'gk-share'},
            h('span', {class: 'gk-track'}, h('span', {class: 'gk-bar gk-own', style: `width: ${100 * part.share}%`})),
            h('span', {}, `${(100 * part.share).toFixed(part.share < 0.1 ? 1 : 0)}%`),
        );
    return [
        h('p', {class: 'gk-note'}, 'The parts of one call, as recorded at ', page.commitLink(commits[commit].id), '.'),
        table(page, {
            rows: parts,
            columns: [
                {key: 'case', title: 'Part', cell: (part) => [part.name, h('small', {}, facts(part).join(' · '))]},
                {key: 'value', title: 'Time', cell: (part) => part.time},
                {key: 'share', title: 'Share', cell: share},
            ],
        }),
    ];
}
