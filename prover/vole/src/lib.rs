//! The interactive proof engine: QuickSilver over correlated OT.
