// Runs in_browser.py under Pyodide, away from the page's thread. An answer of null means that Python did not start.

const python = import('../vendor/pyodide/pyodide.mjs').then(({loadPyodide}) => loadPyodide());
let compare = null;

// Python calls this in the middle of its work, so it cannot be asynchronous.
function fetchNow(address) {
    const request = new XMLHttpRequest();
    request.open('GET', address, false);
    request.responseType = 'arraybuffer';
    request.setRequestHeader('Cache-Control', 'max-age=0'); // the files must be of one build
    request.send();
    if (request.status !== 200) throw new Error(`the server answered ${request.status} for ${address}`);
    return new Uint8Array(request.response);
}

async function start(data) {
    const pyodide = await python;
    pyodide.FS.writeFile('/gpukit.zip', fetchNow(`${data}compare/gpukit.zip`));
    return pyodide.runPython(`
        import json, sys
        sys.path.insert(0, "/gpukit.zip")
        from gpukit.report.site.in_browser import compare
        lambda fetch, base, head: json.dumps(compare(lambda name: fetch(name).to_bytes(), base, head))
    `);
}

onmessage = async ({data: {data, ids}}) => {
    const run = await (compare ??= start(data)).catch(() => null);
    try {
        postMessage({ids, answer: run && JSON.parse(run((name) => fetchNow(data + name), ...ids))});
    } catch (error) {
        postMessage({ids, answer: {error: error.message.trim().split('\n').at(-1)}});
    }
};
