import shlex
import sys

from limitflow.workflow import supervision

ANALYSIS = supervision.chosen_analysis(workflow.overwrite_configfiles, workflow.config_settings.config)
PATHS = ANALYSIS.paths
JOBS = ANALYSIS.settings.jobs
IS_SEARCH = ANALYSIS.goal == "search"
CORES = workflow.resource_settings.cores or 1

# What a job reads is known only once it has run, so each leaves a receipt. Where that no longer holds,
# the job's trigger file is touched. Snakemake does the rest.
RUN = supervision.Run(ANALYSIS)
if not workflow.remote_exec:
    RUN.touch_triggers()


wildcard_constraints:
    share=r"\d+",


def stage(name, options=""):
    """Return the shell command of a rule. Errors go to its log, and from there to the terminal."""
    words = [sys.executable, "-m", "limitflow", "stage", name, str(ANALYSIS.file)]
    command = shlex.join(words).replace("{", "{{").replace("}", "}}")
    on_failure = "{{ echo $? > {log:q}" + supervision.FAILED + "; exit 1; }}"
    return f"{command} {options} --threads {{threads}} {{input:q}} 2> {{log:q}} || {on_failure}"


onstart:
    RUN.aim_at(workflow.dag_settings.targets)
    RUN.start(afresh=workflow.dag_settings.forceall)


onsuccess:
    RUN.finish()


onerror:
    RUN.finish()
