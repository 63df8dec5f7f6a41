"""The commands that harm databases, containers, infrastructure and registries.

A command whose subcommand or flag is plainly destructive needs no row: `subcommands` finds it.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import pairwise

from tenterhook.shell import Command

from .row import Row


def _uses_http_delete(command: Command) -> bool:
    return "DELETE" in map(str.upper, command.values("-X", "--method"))


def _scales_to_nothing(command: Command) -> bool:
    arguments = command.args
    return "--replicas=0" in arguments or ("--replicas", "0") in pairwise(arguments)


def _evicts(command: Command) -> bool:
    return any(operand.endswith(":NoExecute") for operand in command.operands)


def _mentions(text: str) -> Callable[[Command], bool]:
    return lambda command: any(text in argument for argument in command.args)


def _selects_for_itself(command: Command) -> bool:
    """As in `docker stop $(docker ps -q)`."""
    return not command.understood and ("docker ps" in command.source or "xargs" in command.source)


database = partial(Row, "database", lost="the data would be lost", instead="Take a dump first.")
container = partial(
    Row,
    "container",
    lost="whatever it holds outside a volume would be lost",
    instead="`docker stop` keeps it.",
)
infra = partial(Row, "infra")
volumes = partial(infra, lost="their data would be lost")
planned = partial(infra, instead="Show the plan first.")
mirror = partial(
    Row, "mirror", lost="the destination's own files would be lost", instead="Do a dry run first."
)
publish = partial(Row, "publish", lost="a release cannot be taken back")
MIRRORS = "deletes whatever the source lacks from the destination"

ROWS = [
    database("dropdb|dropuser|pg_dropcluster", "drops {}"),
    database("mysqladmin", "drops a database", anywhere="drop"),
    database("pg_restore", "drops objects before it restores them", flags="-c|--clean", unless="-l|-f"),
    database("prisma migrate reset", "drops and recreates the database"),
    database("pnpm|yarn|bun prisma migrate reset", "drops and recreates the database"),
    database("drizzle-kit push*", "accepts every loss of data", flags="--force"),
    database(
        "rails",
        "drops or replaces the tables with `{all}`",
        anywhere="db:drop*|db:reset*|db:migrate:reset|db:schema:load*|db:structure:load",
        unless="-T|--tasks|-D|--describe|-n",
    ),
    database("manage.py flush", "empties every table"),
    database(
        "php|console|symfony",
        "empties the tables before it loads fixtures",
        anywhere="doctrine:fixtures:load|d:f:l|hautelook:fixtures:load",
        unless="--append",
    ),
    database(
        "php|console|symfony",
        "alters the tables to fit the code",
        anywhere="doctrine:schema:update",
        flags="--force",
    ),
    database("dotnet ef database update 0", "undoes every migration"),
    database("pg_resetwal", "discards the write-ahead log", unless="-n"),
    database("drush site:install|si", "drops every table to install afresh"),
    database(
        "kafka-consumer-groups|kafka-consumer-groups.sh",
        "moves the offsets of a group",
        flags="--reset-offsets --execute",
        lost="messages would be skipped or repeated",
        instead="",
    ),
    database("supabase stop", "deletes the local database", flags="--no-backup"),
    container("docker rm", "removes the container {}"),
    container("docker container rm|remove", "removes the container {}"),
    container("docker compose rm", "removes the project's containers"),
    container("docker stack|service|pod|machine rm|remove|down", "removes {}"),
    container("docker system|machine reset", "removes every container, image and volume"),
    Row("container", "docker stop|kill", "stops every container that is listed", when=_selects_for_itself),
    Row("container", "docker rmi", "removes the image {} by force", flags="-f|--force"),
    Row("container", "docker image rm|remove", "removes the image {} by force", flags="-f|--force"),
    Row("container", "docker compose down", "removes the project's images too", flags="--rmi"),
    infra("docker system|container|image|network|builder|buildx prune", "removes all that is not in use"),
    container("docker network|secret|config|node|context rm|remove", "removes {}", lost="", instead=""),
    Row("container", "docker swarm leave", "takes this node out of its swarm"),
    volumes("docker volume prune", "removes every volume that is not in use"),
    volumes("docker volume rm|remove", "removes the volume {}"),
    volumes(
        "docker compose down",
        "removes the project's volumes",
        flags="-v|--volumes",
        instead="Without `-v` they stay.",
    ),
    planned("terraform|terragrunt destroy", "destroys all that it manages"),
    planned("terraform|terragrunt apply", "destroys all that it manages", flags="-destroy|--destroy"),
    planned(
        "terraform|terragrunt apply",
        "changes infrastructure unreviewed",
        flags="-auto-approve|--auto-approve",
    ),
    infra("terraform taint", "marks {} to be destroyed and made again"),
    infra("terraform force-unlock", "breaks the lock on the state"),
    infra("terraform state push", "overwrites the remote state"),
    planned("pulumi destroy|down", "destroys all that it manages", unless="--preview-only"),
    planned("pulumi up|update", "changes infrastructure unreviewed", flags="-y|--yes|-f|--skip-preview"),
    infra("kubectl delete", "deletes {}", instead="`--dry-run=server` shows what would go."),
    infra("kubectl drain", "evicts every pod from {}"),
    infra("kubectl cordon", "takes {} out of service"),
    infra("kubectl taint", "evicts pods from a node", when=_evicts),
    infra("kubectl scale", "scales {} to nothing", when=_scales_to_nothing),
    infra("kubectl replace|apply", "deletes resources to make them again", flags="--force"),
    infra("helm uninstall|delete|del|un", "uninstalls the release {}"),
    infra("kubectl rollout undo", "rolls {} back"),
    infra("helm rollback", "rolls the release {} back"),
    infra("helm upgrade", "replaces a release's resources or values", flags="--force|--reset-values"),
    infra(
        "aws * delete*|batch-delete*|admin-delete*|terminate*|rm|rb", "deletes resources in AWS with `{all}`"
    ),
    infra(
        "aws * release-address|release-hosts|close-account|leave-organization", "gives up a resource in AWS"
    ),
    infra("aws route53 change-resource-record-sets", "deletes DNS records", when=_mentions('"DELETE"')),
    infra(
        "ansible", "removes something from every host", when=_mentions("state=absent"), unless="-C|--check"
    ),
    infra("stripe refunds|payouts create", "moves money"),
    infra("aws kms schedule-key-deletion", "deletes a key", lost="what it encrypted could never be read"),
    infra("aws s3 sync", MIRRORS, flags="--delete", instead="`--dryrun` shows what would go."),
    infra(
        "gcloud|az",
        "deletes cloud resources with `{all}`",
        anywhere="delete|delete-batch|delete-instances|terminate|rm|rb",
    ),
    infra("gh * delete*|item-delete|field-delete", "deletes {} on GitHub"),
    infra("gh repo deploy-key|autolink delete", "deletes {} on GitHub"),
    infra("gh repo edit", "changes who can see the repository", flags="--visibility"),
    infra("gh api", "sends DELETE to {}", when=_uses_http_delete),
    mirror("rclone sync|bisync", MIRRORS, unless="-n|-i|--interactive|--backup-dir"),
    mirror("rclone move", "deletes the source once it is copied", unless="-n"),
    mirror("rclone dedupe", "deletes all but one of each duplicate", unless="-n"),
    mirror(
        "rsync", "deletes the source once it is copied", flags="--remove-source-files", unless="-n", lost=""
    ),
    infra("nsupdate", "deletes DNS records", when=lambda command: "delete " in (command.stdin or "")),
    mirror("lftp", MIRRORS, when=_mentions("--delete")),
    mirror("gsutil", MIRRORS, anywhere="rsync", flags="-d", unless="-n"),
    publish("npm|pnpm|yarn|bun|uv|poetry|pdm|hatch|flit|deno|jsr|lerna|vsce publish", "publishes a package"),
    publish("yarn npm publish", "publishes a package"),
    publish("cargo publish", "publishes a crate", unless="-n"),
    publish("cargo +* publish", "publishes a crate", unless="-n"),
    publish("twine upload", "publishes {}"),
    publish("gem|nuget push", "publishes a package"),
    publish("dotnet nuget push", "publishes {}"),
    publish("pod trunk push", "publishes a pod"),
    publish("dart|flutter pub publish", "publishes a package", unless="-n"),
    publish("mix hex.publish", "publishes a package"),
    publish("mvn|mvnw", "publishes artifacts", anywhere="deploy|release:perform"),
    publish(
        "gradle|gradlew|sbt",
        "publishes artifacts",
        anywhere="publish|publishAll*|publishPlugins|publishSigned|publishToSonatype",
    ),
    Row("publish", "npm|pnpm|uv|poetry unpublish", "withdraws {}", lost="whatever depends on it would break"),
    Row("publish", "cargo yank", "withdraws a crate", unless="--undo"),
    Row("publish", "npm deprecate", "marks a published package as deprecated"),
]
