//! Graph to graph passes that leave every value's bits as they are, but for the liberties that
//! [`fuse_products`] takes, and those that regroup a sum, such as [`batch_contractions`].

mod contractions;
mod fuse_products;
mod loops;
mod nan_checks;
mod order;
mod pieces;
mod ranges;
mod recompute;
mod simplify;
mod sorts;
mod trips;
mod updates;
mod views;

pub use fuse_products::fuse_products;
pub use loops::batch_contractions;
pub use nan_checks::check_for_nans;
pub use order::{order, overwritten};
pub use pieces::cut_at_joins;
pub use recompute::recompute;
pub use simplify::simplify;
pub use trips::join_trips;
pub use updates::share_scatters;
pub use views::is_reshaping_view;
