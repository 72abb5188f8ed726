//! Edits that overlap, undoing, and the limits.

use sitrep_model::{ErrorCode, PanelWidth};

use super::*;
use crate::dashboards::Move;

async fn abc() -> (Fixture, DashboardId) {
    let live = Fixture::empty().await;
    let id = create(&live, ["a", "b", "c"].map(titled).to_vec()).await;
    (live, id)
}

#[tokio::test]
async fn edits_of_the_same_version_all_land_unless_one_would_overwrite_another() {
    let (live, id) = abc().await;
    let seen = Some(1);
    let outcomes = futures::future::join_all([
        edit(&live, &id, seen, Edit::Resize(1, PanelWidth::Full)),
        edit(&live, &id, seen, Edit::Replace(1, titled("x"))),
        edit(&live, &id, seen, Edit::Add(titled("d"))),
        edit(&live, &id, seen, Edit::Move(3, Move::Onto(1))),
        edit(&live, &id, seen, Edit::Rename("Shop".into())),
    ]);
    assert!(outcomes.await.iter().all(Result::is_ok));
    for late in [
        Edit::Replace(1, titled("y")),
        Edit::Remove(1),
        Edit::Rename("Other".into()),
    ] {
        let refused = edit(&live, &id, seen, late).await.unwrap_err();
        assert_eq!(refused.code, ErrorCode::Conflict);
    }
    assert_eq!(titles(&live, &id).await, "c x b d");
    let board = board(&live, &id).await;
    assert_eq!(
        (&*board.title, board.panels[1].width),
        ("Shop", PanelWidth::Full)
    );
}

#[tokio::test]
async fn an_undo_takes_out_one_change_and_leaves_the_later_ones() {
    let (live, id) = abc().await;
    let changes = [
        Edit::Remove(2),
        Edit::Move(3, Move::Earlier),
        Edit::Add(titled("d")),
        Edit::Replace(4, titled("e")),
    ];
    for change in changes {
        edit(&live, &id, None, change).await.unwrap();
    }
    let refused = undo(&live, &id, 4).await.unwrap_err();
    assert!(refused.message.contains("“e” has changed"), "{refused}");
    for (version, expected) in [(3, "a c e"), (2, "a b c e"), (5, "a b c d"), (4, "a b c")] {
        undo(&live, &id, version).await.unwrap();
        assert_eq!(titles(&live, &id).await, expected);
    }
    assert_eq!(
        undo(&live, &id, 2).await.unwrap_err().code,
        ErrorCode::Conflict
    );
    assert_eq!(
        undo(&live, &id, 0).await.unwrap_err().code,
        ErrorCode::NotFound
    );
}

#[tokio::test]
async fn a_deleted_board_takes_no_edits_and_comes_back_whole() {
    let (live, id) = abc().await;
    let dashboards = &live.sitrep.dashboards;
    let before = board(&live, &id).await;
    let seq = live.sitrep.events.last_seq().await.unwrap();
    let deleted = edit(&live, &id, None, Edit::Delete).await.unwrap();
    assert!(dashboards.list().await.unwrap().is_empty());
    assert_eq!(dashboards.list_deleted().await.unwrap()[0].id, id);
    assert!(edit(&live, &id, None, Edit::Remove(1)).await.is_err());
    undo(&live, &id, deleted.version).await.unwrap();
    assert_eq!(board(&live, &id).await, before);
    assert_eq!(live.sitrep.events.last_seq().await.unwrap(), seq + 2);
}

#[tokio::test]
async fn panels_and_versions_are_bounded() {
    let live = Fixture::empty().await;
    let id = create(&live, vec![titled("a"); Board::MAX_PANELS]).await;
    let refused = edit(&live, &id, None, Edit::Add(titled("b"))).await;
    assert!(refused.unwrap_err().message.contains("at most 40 panels"));
    let unmoved = edit(&live, &id, None, Edit::Move(1, Move::Earlier)).await;
    assert_eq!(unmoved.unwrap().version, 1);
    for number in 0..55 {
        edit(&live, &id, None, Edit::Rename(number.to_string()))
            .await
            .unwrap();
    }
    let history = live.sitrep.dashboards.history(&id).await.unwrap();
    assert_eq!((history.len(), history[49].version), (50, 7));
    // The oldest version that is kept must not be taken for the one that made the board.
    assert_eq!(
        undo(&live, &id, 6).await.unwrap_err().code,
        ErrorCode::NotFound
    );
    assert_eq!(board(&live, &id).await.panels.len(), Board::MAX_PANELS);
}

#[tokio::test]
async fn the_demos_reset_leaves_no_board() {
    let (live, _) = abc().await;
    live.sitrep.storage.erase().await.unwrap();
    assert!(live.sitrep.dashboards.list().await.unwrap().is_empty());
}
