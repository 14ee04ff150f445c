// Tables of changes: all of them, a commit's, a case's, and those of a comparison.

import {counted, h, joined, pill} from './page.js';
import {table} from './table.js';

const SHOWN_CULPRITS = 3;
const STATUS = {undone: 'undone since', accepted: 'accepted', ignored: 'ignored'};

export const isWorse = (row) => row.tone === 'loss' || Boolean(row.status);

export const VIEWS = [
    {key: '', title: 'All changes', test: () => true},
    {key: 'standing', title: 'Standing regressions', test: (row) => row.status === 'standing'},
    {key: 'worse', title: 'All that got worse', test: isWorse},
    {key: 'accepted', title: 'Accepted slowdowns', test: (row) => row.status === 'accepted'},
    {key: 'better', title: 'All that got better', test: (row) => row.tone === 'win'},
];

export function columns(page, rows) {
    const several = new Set(rows.map((row) => row.on)).size > 1;
    return {
        label: {
            key: 'case',
            title: 'Case',
            order: (row) => row.label,
            cell: (row) => page.caseLink(row, several),
        },
        verdict: {
            key: 'verdict',
            title: 'Verdict',
            order: (row) => row.rank,
            cell: (row) => [pill(row), STATUS[row.status] && h('small', {}, STATUS[row.status])],
        },
        change: {
            key: 'change',
            title: 'Change',
            order: (row) => row.ratio,
            cell: (row) => [h('span', {}, row.percent), ' ', h('small', {}, joined([row.before, row.after], ' → '))],
        },
        cause: {key: 'cause', title: 'Cause', cell: (row) => row.causes.map((line) => h('small', {}, line))},
    };
}

export const words = (row) => [row.label, row.on, row.verdict, ...row.causes].join(' ');

// `data` has `rows`, and the `ranges` of commits that they refer to.
export function changeTable(page, data, {ofOneCase = false} = {}) {
    const {label, verdict, change, cause} = columns(page, data.rows);
    const range = (row) => data.ranges[row.range];
    const when = {
        key: 'commit',
        title: 'Commit',
        order: (row) => range(row).number,
        cell: (row) => origin(page, range(row)),
    };
    if (ofOneCase) return table(page, {columns: [when, verdict, change, cause], rows: data.rows});
    const commits = (row) => range(row).culprits.map((commit) => `${commit.id} ${commit.subject}`);
    const text = (row) => [words(row), range(row).head, range(row).subject, range(row).date, ...commits(row)].join(' ');
    return table(page, {
        columns: [label, verdict, change, when, cause],
        rows: data.rows,
        noun: 'change',
        text,
        views: VIEWS,
    });
}

function origin(page, range) {
    const named = range.culprits.map((commit) =>
        h('div', {}, page.commitLink(commit.id, commit.measured), ' ', commit.subject),
    );
    if (range.more) named.push(h('div', {}, `and ${counted(range.more, 'older one')}`));
    const timed = range.credit || range.culprits[0].id !== range.head;
    const when = h(
        'small',
        {},
        joined([
            range.date,
            timed && ['timed at ', page.commitLink(range.head), ' ', range.subject],
            page.link('compare', {base: range.base, head: range.head}, 'compare'),
        ]),
    );
    if (named.length > SHOWN_CULPRITS) return [h('details', {}, h('summary', {}, range.credit), named), when];
    return [range.credit && h('div', {}, range.credit + (named.length ? ':' : '')), named, when];
}

export async function allChanges(page) {
    const data = await page.load('changes.json');
    const method = h(
        'p',
        {class: 'gk-note'},
        'Each result is judged against its case’s result on the nearest ancestor, as ',
        h('code', {}, 'gpukit compare'),
        ' would. A change is credited to the commits between the two that touched the case’s code. A regression stands ',
        'until a commit accepts it, or the newest result is nearer to the value before it. ',
    );
    if (!data.rows.length) return [h('p', {}, 'The results have no change beyond the drift between runs.'), method];
    method.append(h('a', {href: `${page.settings.graphs}regressions.xml`}, 'Follow the regressions by Atom'), '.');
    return [method, changeTable(page, data)];
}
