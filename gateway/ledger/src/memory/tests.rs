//! Notes, words and vectors stay in step, and within their scope.

use super::Note;
use crate::{error::Result, ledger::Ledger, tx::Tx};

async fn in_a_ledger(test: fn(&mut Tx) -> Result<()>) {
    let folder = tempfile::tempdir().unwrap();
    Ledger::open(folder.path()).unwrap().0.write(test).await.unwrap();
}

fn add(tx: &mut Tx, scope: &str, text: &str) -> (u64, bool) {
    let (note, new) =
        tx.add_note(Note { scope: scope.into(), text: text.into(), ..Note::default() }).unwrap();
    (note.id, new)
}

#[tokio::test]
async fn a_repeat_is_stored_once_in_each_scope() {
    in_a_ledger(|tx| {
        assert_eq!(add(tx, "a", "pass -v\nto make"), (1, true));
        assert_eq!(add(tx, "a", " pass  -v\r\nto make"), (1, false));
        assert_eq!(add(tx, "a", "pass -V to make"), (2, true));
        assert_eq!(add(tx, "b", "pass -v\nto make"), (3, true));
        assert_eq!((tx.count_notes("a")?, tx.count_notes("b")?, tx.count_notes("c")?), (2, 1, 0));
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn words_are_found_in_any_form_and_are_never_operators() {
    in_a_ledger(|tx| {
        add(tx, "a", "Deploying the Café needs DATABASE_URL");
        add(tx, "b", "deploy");
        add(tx, "a", "deploys and the url of the database");
        assert_eq!(tx.notes_with_word("a", "deployed", 9)?, [3, 1]);
        assert_eq!(tx.notes_with_word("a", "deployed", 1)?, [3]);
        assert_eq!(tx.notes_with_word("b", "deployed", 9)?, [2]);
        assert_eq!(tx.notes_with_word("a", "cafe", 9)?, [1]);
        assert_eq!(tx.notes_with_word("a", "database_url", 9)?, [1]);
        for word in ["", "\"", "x\" OR \"deploy", "dep*", "words:cafe", "NEAR(", "a\0b", "^", "\u{345}"] {
            assert_eq!(tx.notes_with_word("a", word, 9)?, [0; 0], "{word}");
        }
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_deleted_note_leaves_no_word_and_no_vector() {
    in_a_ledger(|tx| {
        add(tx, "a", "one");
        add(tx, "a", "two");
        tx.set_vector(1, "m", &[1.0, -2.5])?;
        tx.set_vector(2, "m", &[3.0, 4.0])?;
        assert_eq!(tx.delete_note("b", 2)?, None);
        assert!(tx.delete_note("a", 2)?.is_some());
        tx.set_vector(2, "m", &[3.0, 4.0])?;

        let mut seen = Vec::new();
        let mark = tx.each_vector("a", "m", 0, |note, vector| seen.push((note, vector.to_vec())))?;
        assert_eq!(seen, [(1, vec![1.0, -2.5])]);
        assert_eq!(tx.each_vector("a", "m", mark, |_, _| panic!("seen twice"))?, mark);
        assert_eq!(tx.notes_with_word("a", "two", 9)?, [0; 0]);
        assert_eq!((tx.count_embedded("m")?, tx.count_embedded("other")?), ((1, 1), (1, 0)));
        assert_eq!(
            (tx.unembedded_notes("m", 0, 9)?.len(), tx.unembedded_notes("other", 0, 9)?.len()),
            (0, 1)
        );
        assert_eq!(add(tx, "a", "two"), (3, true));
        Ok(())
    })
    .await;
}
