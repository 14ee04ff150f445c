// What gpukit adds to asv's page.
'use strict';

// For the corrections in patches.py.
function as_text(value) {
    return String(value).replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}

// It is dark if the visitor chose that in the manual, or else if the system is.
(() => {
    let scheme;
    try {
        scheme = JSON.parse(localStorage.getItem(`${new URL('..', location).pathname}.__palette`)).color.scheme;
    } catch {
        scheme = matchMedia('(prefers-color-scheme: dark)').matches ? 'slate' : 'default';
    }
    document.documentElement.classList.toggle('dark', scheme === 'slate');
})();
