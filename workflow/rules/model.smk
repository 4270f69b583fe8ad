# The files under workspaces/ are the output of no rule: Snakemake would delete them, hand edits and all.

if ANALYSIS.is_demo:

    rule simulate:
        localrule: True
        input:
            PATHS.trigger("simulate"),
        output:
            PATHS.done("simulate"),
        log:
            PATHS.job_log("simulate"),
        shell:
            stage("simulate")


rule fill:
    """Fill the histograms of one share of the files of events."""
    input:
        PATHS.trigger("fill_{share}"),
    output:
        PATHS.done("fill_{share}"),
    log:
        PATHS.job_log("fill_{share}"),
    resources:
        mem_mb=2000,
        runtime=240,
    shell:
        stage("fill", "--share {wildcards.share}")


rule build:
    """Turn the histograms, or the model, into workspaces, unless the analysis does not fit them."""
    localrule: True
    input:
        PATHS.trigger("build"),
        PATHS.done("simulate") if ANALYSIS.is_demo else [],
        [PATHS.done(f"fill_{share}") for share in range(ANALYSIS.fill_jobs)],
    output:
        PATHS.done("build"),
    log:
        PATHS.job_log("build"),
    shell:
        stage("build")


rule check:
    """Check the workspaces as they now are, hand edits included, and list their points."""
    localrule: True
    input:
        PATHS.trigger("check"),
        rules.build.output,
    output:
        PATHS.done("check"),
    log:
        PATHS.job_log("check"),
    shell:
        stage("check")


rule compile:
    """Compile the engine once, while the workspaces are built, and not in every job."""
    localrule: True
    priority: 2
    input:
        PATHS.trigger("compile"),
    output:
        PATHS.done("compile"),
    log:
        PATHS.job_log("compile"),
    shell:
        stage("compile")
