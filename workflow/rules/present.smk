rule overview:
    """Draw the figures of all points: limits, p-values, contours."""
    localrule: True
    input:
        PATHS.trigger("overview"),
        PATHS.done("collect"),
        PATHS.done("look_elsewhere"),
    output:
        PATHS.main_figures if IS_SEARCH else [],
        PATHS.done("overview"),
    log:
        PATHS.job_log("overview"),
    shell:
        stage("overview")


rule details:
    """Draw the diagnostics."""
    localrule: True
    input:
        PATHS.trigger("details"),
        PATHS.done("diagnostics"),
    output:
        PATHS.done("details"),
    log:
        PATHS.job_log("details"),
    priority: 1
    shell:
        stage("details")


rule report:
    localrule: True
    input:
        PATHS.trigger("report"),
        [PATHS.done(job) for job in ("overview", "details", "verify", "changes")],
    output:
        PATHS.done("report"),
        PATHS.report,
    log:
        PATHS.job_log("report"),
    shell:
        stage("report")


rule summary:
    """Print the answer, and fail if any point did."""
    localrule: True
    input:
        PATHS.trigger("summary"),
        PATHS.done("report"),
    output:
        PATHS.summary,
        PATHS.done("summary"),
    log:
        PATHS.job_log("summary"),
    shell:
        stage("summary")


rule hepdata:
    """Write a HEPData submission. It needs a run in which no point failed."""
    localrule: True
    input:
        PATHS.trigger("hepdata"),
        PATHS.done("summary"),
    output:
        PATHS.done("hepdata"),
        PATHS.submission,
    log:
        PATHS.job_log("hepdata"),
    shell:
        stage("hepdata")
