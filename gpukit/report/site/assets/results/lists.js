// The lists of cases and of commits.

import {counted, h, pill} from './page.js';
import {table} from './table.js';

const NONE = [
    'There are no results yet. ',
    h('code', {}, 'asv run'),
    ' or ',
    h('code', {}, 'gpukit import'),
    ' makes some.',
];

export async function allCases(page) {
    const {cases: rows} = await page.load('cases.json');
    if (!rows.length) return h('p', {}, NONE);
    const several = new Set(rows.map((row) => row.on)).size > 1;
    const columns = [
        {key: 'case', title: 'Case', order: (row) => row.label, cell: (row) => page.caseLink(row, several)},
        {key: 'value', title: 'Newest', order: (row) => row.value, cell: (row) => row.shown},
        {
            key: 'count',
            title: 'Results',
            order: (row) => row.results,
            cell: (row) => h('small', {}, counted(row.results, 'result')),
        },
        {
            key: 'verdict',
            title: 'Last change',
            order: (row) => row.change?.ratio,
            cell: (row) => row.change && pill(row.change),
        },
    ];
    const views = [
        {key: '', title: 'All cases', test: () => true},
        {key: 'changed', title: 'Those that changed', test: (row) => row.change},
        {key: 'own', title: 'All but peers', test: (row) => !row.peer},
    ];
    return table(page, {columns, rows, views, noun: 'case', text: (row) => `${row.label} ${row.on}`});
}

export async function allCommits(page) {
    const {commits, total} = await page.load('commits.json');
    if (!commits.length) return h('p', {}, NONE);
    const rows = commits.map((commit, number) => ({...commit, number})).reverse();
    const tally = (count, tone, words) =>
        count > 0 && [h('span', {class: `gk-pill gk-${tone}`}, `${count} ${words}`), ' '];
    const columns = [
        {
            key: 'case',
            title: 'Commit',
            order: (row) => row.number,
            cell: (row) => [
                page.commitLink(row.id),
                ' ',
                row.subject,
                row.tags.length > 0 && h('small', {}, row.tags.join(', ')),
            ],
        },
        {key: 'value', title: 'Date', order: (row) => row.date, cell: (row) => row.date},
        {
            key: 'count',
            title: 'Cases',
            order: (row) => row.cases,
            cell: (row) => h('small', {}, counted(row.cases, 'case')),
        },
        {
            key: 'verdict',
            title: 'Changes',
            order: (row) => row.losses + row.wins,
            cell: (row) => [tally(row.losses, 'loss', 'worse'), tally(row.wins, 'win', 'better')],
        },
    ];
    const views = [
        {key: '', title: 'All with results', test: () => true},
        {key: 'changed', title: 'Those with changes', test: (row) => row.losses + row.wins},
    ];
    const text = (row) => [row.id, row.subject, row.date, ...row.tags].join(' ');
    return [
        h('p', {}, `Of the ${counted(total, 'commit')} up to the newest that was timed, these have results.`),
        table(page, {columns, rows, views, noun: 'commit', text}),
    ];
}
