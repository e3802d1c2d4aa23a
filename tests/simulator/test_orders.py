from finch_agent.adapters.filenames import MEDIA_TYPES, media_type_of
from finch_devkit.simulator import Attachment


def test_a_buyers_file_has_the_media_type_that_the_fixture_gives_it():
    names = [f"a{suffix}" for suffix in (*MEDIA_TYPES, ".PDF", ".txt", ".mp3")]
    simulated = {name: Attachment.named(name, b"").media_type for name in names}
    assert simulated == {name: media_type_of(name, None, is_text=False) for name in names}
