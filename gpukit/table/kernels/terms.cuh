// What `list_terms` prepares for `update`.

#pragma once

// An occurrence of an id adds `factor` times the gradient of its `bag` to that of the id's vector.
struct alignas(8) Term {
    unsigned bag;
    float factor;
};

struct Progress {
    long long steps;
    long long fault;  // from `pool`
    float step_size;
};

struct Settings {
    double lr, beta1, beta2;
    float eps;
};
