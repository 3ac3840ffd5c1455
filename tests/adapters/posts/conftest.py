"""Builds small archives in the export formats of the social networks."""

import json
import time
import zipfile

import pytest
from support.filesystem import SECONDS_PER_DAY

PUBLIC_COLLECTION_URL = "https://www.w3.org/ns/activitystreams#Public"
FIRST_TWEET_TIMESTAMP = 1.6e9  # 2020-09-13T12:26:40Z


class ArchiveBuilder:
    """Writes archives into the scratch home directory, and runs commands on them."""

    actor_url = "https://toot.example/users/ann"

    def __init__(self, home_directory, cli):
        self.home_directory = home_directory
        self.cli = cli

    @staticmethod
    def build_tweet(tweet_id, text="hello", likes=0, day_offset=0, **extra_fields):
        creation_time = time.gmtime(FIRST_TWEET_TIMESTAMP + SECONDS_PER_DAY * day_offset)
        fields = {
            "id_str": str(tweet_id),
            "created_at": time.strftime("%a %b %d %H:%M:%S +0000 %Y", creation_time),
            "full_text": text,
            "favorite_count": str(likes),
            "retweet_count": "0",
        }
        return {"tweet": fields | extra_fields}

    @classmethod
    def build_toot(cls, status_id, content="<p>hello</p>", to=(PUBLIC_COLLECTION_URL,), **extra_fields):
        """Return the ActivityPub activity that creates a Mastodon post."""
        fields = {
            "id": f"{cls.actor_url}/statuses/{status_id}",
            "published": "2024-05-01T10:00:00Z",
            "content": content,
            "to": to,
        }
        return {"type": "Create", "object": fields | extra_fields}

    @staticmethod
    def format_x_script(variable_name, records):
        """Return the content of a JavaScript data file in an X archive."""
        return f"window.YTD.{variable_name}.part0 = {json.dumps(records, indent=2)}"

    @staticmethod
    def parse_x_script(script):
        _, _, json_text = script.partition("=")
        return json.loads(json_text)

    @staticmethod
    def format_outbox(activities):
        """Return the content of outbox.json in a Mastodon archive."""
        return json.dumps({"@context": "https://www.w3.org/ns/activitystreams", "orderedItems": activities})

    def write_archive(self, files, name="archive.zip", compression=zipfile.ZIP_DEFLATED):
        """Write `files` as a zip file, or as a directory if `name` does not end in ".zip". Return the path."""
        archive_path = self.home_directory / name
        if name.endswith(".zip"):
            with zipfile.ZipFile(archive_path, "w", compression) as zip_file:
                for member_name, content in files.items():
                    zip_file.writestr(member_name, content)
            return archive_path
        for member_name, content in files.items():
            member_path = archive_path / member_name
            member_path.parent.mkdir(parents=True, exist_ok=True)
            member_path.write_bytes(content.encode() if isinstance(content, str) else content)
        return archive_path

    def add_source(self, files, **archive_options):
        """Initialise the default space, and add an archive of `files` as a source. Return the archive's path."""
        self.cli("init", "--yes", "--scenario", "social")
        archive_path = self.write_archive(files, **archive_options)
        self.cli("sources", "add", "posts", archive_path)
        return archive_path

    def add_tweet_source(self, tweets):
        return self.add_source({"data/tweets.js": self.format_x_script("tweets", tweets)})

    def run_summary(self, *options):
        """Run `posts summary`, and return its records by the last segment of their id."""
        return index_by_short_id(self.cli("posts", "summary", "--json", *options).records)

    def create_plan(self):
        """Run `plan`, and return its records by the last segment of their id."""
        return index_by_short_id(self.cli("plan", "--json").records)


def index_by_short_id(records):
    return {record["id"].rpartition("/")[2]: record for record in records}


@pytest.fixture
def archives(home_directory, cli):
    return ArchiveBuilder(home_directory, cli)
