"""Draw docs/figures/network.png: a small network fitted to scikit-learn's breast cancer table."""

from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

import normnet

data = load_breast_cancer(as_frame=True)
X_train, X_test, y_train, y_test = train_test_split(data.data, data.target_names[data.target], random_state=0)
model = normnet.NormNetClassifier(hidden=(16,), max_features=8, max_weights=25, random_state=0)
model.fit(X_train, y_train)

figure = normnet.report.plot_network(model)
used, right = model.get_support().sum(), model.score(X_test, y_test)
size = f"{used} of {X_train.shape[1]} columns, {model.n_weights_} weights"
figure.supxlabel(f"{size}, {right:.0%} right on {len(y_test)} held-out tumours", size=10)
figure.savefig("docs/figures/network.png", dpi=130)
