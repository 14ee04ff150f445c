// One commit: its subject, its changes, and where it was timed.

import {changeTable} from './changes.js';
import {counted, findCommit, h, joined} from './page.js';

export async function oneCommit(page) {
    let id = page.get('id');
    // asv's graphs give only the start of a hash.
    if (!/^[0-9a-f]{40,64}$/.test(id)) id = findCommit((await page.load('commits.json')).commits, id).id;
    const commit = await page.load(`commits/${id}.json`, `The commit ${id.slice(0, 8)} has no results.`);
    page.retitle(commit.subject || `Commit ${id.slice(0, 8)}`);
    const {commitUrl} = page.settings;
    const none = commit.previous
        ? 'No case changed by more than the drift between runs.'
        : 'No earlier commit has results.';
    return [
        h('p', {class: 'gk-long'}, joined([h('code', {}, id), commit.date, ...commit.tags])),
        h(
            'p',
            {class: 'gk-links'},
            commit.previous && page.link('commit', {id: commit.previous}, '← Earlier'),
            commit.next && page.link('commit', {id: commit.next}, 'Later →'),
            commit.previous && page.link('compare', {base: commit.previous, head: id}, 'Compare with the earlier one'),
            commitUrl && h('a', {href: commitUrl + id}, 'Show the code'),
        ),
        commit.outside &&
            h(
                'p',
                {class: 'gk-lack'},
                'This commit is on none of the branches that the site follows, so no other page has its changes.',
            ),
        h('h2', {}, 'Changes'),
        commit.changes.rows.length ? changeTable(page, commit.changes) : h('p', {}, none),
        h('h2', {}, 'Runs'),
        h(
            'ul',
            {class: 'gk-long'},
            commit.runs.map((run) =>
                h(
                    'li',
                    {},
                    counted(run.cases, 'case'),
                    ' · ',
                    Object.entries(run.setting)
                        .map(([key, value]) => `${key} ${value}`)
                        .join(' · '),
                ),
            ),
        ),
    ];
}
