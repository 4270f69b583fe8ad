# Starting Python costs more than a thousand fits, so a job takes many points.
# Within a job, a result is computed again only if its provenance would differ.

READY = [PATHS.done("check"), ancient(PATHS.done("compile"))]


rule pilot:
    """Find out how many toys each point needs. Only if `jobs: {toys: N}` splits them."""
    input:
        PATHS.trigger("pilot_{share}"),
        READY,
    output:
        PATHS.done("pilot_{share}"),
    log:
        PATHS.job_log("pilot_{share}"),
    threads: max(1, CORES // JOBS.points)
    priority: 1
    resources:
        mem_mb=2000,
        runtime=120,
    shell:
        stage("pilot", "--share {wildcards.share}")


rule toys:
    """Throw one share of the toys of every point that needs them."""
    input:
        PATHS.trigger("toys_{share}"),
        [PATHS.done(f"pilot_{share}") for share in range(JOBS.points)],
    output:
        PATHS.done("toys_{share}"),
    log:
        PATHS.job_log("toys_{share}"),
    threads: max(1, CORES // max(1, JOBS.toys))
    priority: 1
    resources:
        mem_mb=2000,
        runtime=240,
    shell:
        stage("toys", "--share {wildcards.share}")


rule points:
    """Compute CLs, the limits and the significance of one share of the points."""
    input:
        PATHS.trigger("points_{share}"),
        READY,
        [PATHS.done(f"toys_{share}") for share in range(JOBS.toys)],
    output:
        PATHS.done("points_{share}"),
    log:
        PATHS.job_log("points_{share}"),
    threads: max(1, CORES // JOBS.points)
    priority: 1
    resources:
        mem_mb=2000,
        runtime=240,
    shell:
        stage("points", "--share {wildcards.share}")


rule collect:
    """Pick the best region of each point, and write the tables."""
    localrule: True
    input:
        PATHS.trigger("collect"),
        PATHS.done("check"),
        [PATHS.done(f"points_{share}") for share in range(JOBS.points)],
    output:
        PATHS.done("collect"),
        [PATHS.limits, PATHS.significance] if IS_SEARCH else [],
    log:
        PATHS.job_log("collect"),
    priority: 1
    shell:
        stage("collect")


rule diagnostics:
    """Examine the fit at the chosen points."""
    input:
        PATHS.trigger("diagnostics"),
        READY,
        PATHS.done("collect"),
    output:
        PATHS.done("diagnostics"),
    log:
        PATHS.job_log("diagnostics"),
    threads: max(1, CORES // 2)
    priority: 1
    resources:
        mem_mb=2000,
        runtime=120,
    shell:
        stage("diagnostics")


rule look_elsewhere:
    """Find the global significance of the largest excess in a scan."""
    input:
        PATHS.trigger("look_elsewhere"),
        READY,
    output:
        PATHS.done("look_elsewhere"),
    log:
        PATHS.job_log("look_elsewhere"),
    threads: max(1, CORES // 2)
    resources:
        mem_mb=2000,
        runtime=120,
    shell:
        stage("look_elsewhere")


rule verify:
    """Let pyhf recompute the likelihood at the minima of a few points."""
    input:
        PATHS.trigger("verify"),
        READY,
    output:
        PATHS.done("verify"),
    log:
        PATHS.job_log("verify"),
    resources:
        mem_mb=4000,
        runtime=30,
    shell:
        stage("verify")


rule changes:
    """Measure how each treatment of the histograms moves the expected limit."""
    input:
        PATHS.trigger("changes"),
        PATHS.done("build"),
        ancient(PATHS.done("compile")),
    output:
        PATHS.done("changes"),
    log:
        PATHS.job_log("changes"),
    resources:
        mem_mb=2000,
        runtime=30,
    shell:
        stage("changes")
