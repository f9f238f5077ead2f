//! A One-Class SVM with a Gaussian kernel. linfa fits it; only the support vectors are kept.

use linfa::dataset::{Dataset, Pr};
use linfa::traits::Fit;
use linfa_svm::Svm;
use ndarray::Array1;
use serde::{Deserialize, Serialize};

use crate::Matrix;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OneClassSvm {
    /// Each with its weight.
    vectors: Vec<(Vec<f32>, f64)>,
    rho: f64,
    gamma: f64,
}

impl OneClassSvm {
    /// `nu` bounds the share of the data that is left outside.
    pub fn fit(data: &Matrix, nu: f64, gamma: f64) -> Option<Self> {
        let unlabelled = Dataset::new(data.clone(), Array1::from_elem(data.nrows(), ()));
        let fitted = Svm::<f64, Pr>::params()
            .nu_weight(nu)
            .gaussian_kernel(gamma.recip())
            .shrinking(false)
            .fit(&unlabelled)
            .ok()?;
        let weighted = data.outer_iter().zip(&fitted.alpha).filter(|&(_, &alpha)| alpha > 0.0);
        let vectors = weighted.map(|(row, &alpha)| (row.iter().map(|&x| x as f32).collect(), alpha)).collect();
        Some(Self { vectors, rho: fitted.rho, gamma }).filter(|svm| svm.rho.is_finite())
    }

    /// Above zero is outside.
    pub fn scores(&self, rows: &Matrix) -> Vec<f64> {
        let score = |row: ndarray::ArrayView1<'_, f64>| {
            let distance =
                |vector: &[f32]| vector.iter().zip(row).map(|(&a, b)| (f64::from(a) - b).powi(2)).sum::<f64>();
            self.rho
                - self.vectors.iter().map(|(vector, alpha)| alpha * (-self.gamma * distance(vector)).exp()).sum::<f64>()
        };
        rows.outer_iter().map(score).collect()
    }
}
