"""The simulator's regions and scores: their names, typical values and ties to the disease.

The figures are round numbers of the size seen in ageing cohorts, set before any method was run. They are not data.
"""

AAL = """Precentral Frontal_Sup Frontal_Sup_Orb Frontal_Mid Frontal_Mid_Orb Frontal_Inf_Oper Frontal_Inf_Tri
Frontal_Inf_Orb Rolandic_Oper Supp_Motor_Area Olfactory Frontal_Sup_Medial Frontal_Med_Orb Rectus Insula Cingulum_Ant
Cingulum_Mid Cingulum_Post Hippocampus ParaHippocampal Amygdala Calcarine Cuneus Lingual Occipital_Sup Occipital_Mid
Occipital_Inf Fusiform Postcentral Parietal_Sup Parietal_Inf SupraMarginal Angular Precuneus Paracentral_Lobule Caudate
Putamen Pallidum Thalamus Heschl Temporal_Sup Temporal_Pole_Sup Temporal_Mid Temporal_Pole_Mid Temporal_Inf""".split()  # noqa: SIM905

DIFFUSE = 0.015  # the share that a region which is not planted loses from one stage to the next
VBM_LOSS = {
    "Hippocampus": 0.11,
    "Amygdala": 0.10,
    "ParaHippocampal": 0.08,
    "Temporal_Mid": 0.06,
    "Temporal_Inf": 0.06,
    "Fusiform": 0.05,
}
# name: (a healthy value, the share lost per stage, the spread between subjects)
VBM = {f"{region}_{side}": (0.5, VBM_LOSS.get(region, DIFFUSE), 0.09) for region in AAL for side in "LR"}

_SUBCORTICAL = {
    "Hippocampus": (3625, 0.12, 0.10),
    "Amygdala": (1400, 0.11, 0.12),
    "Lateral-Ventricle": (16000, -0.17, 0.40),
    "Inf-Lat-Vent": (700, -0.30, 0.40),
    "Cerebral-White-Matter": (225000, DIFFUSE, 0.07),
    "Cerebral-Cortex": (205000, DIFFUSE, 0.06),
    "Thalamus": (6200, DIFFUSE, 0.08),
    "Caudate": (3400, DIFFUSE, 0.11),
    "Putamen": (4600, DIFFUSE, 0.10),
    "Pallidum": (1600, DIFFUSE, 0.10),
    "Accumbens-area": (480, DIFFUSE, 0.14),
}
_THICKNESS = """precuneus inferiorparietal superiorparietal supramarginal superiortemporal superiorfrontal
rostralmiddlefrontal precentral postcentral lingual posteriorcingulate""".split()  # noqa: SIM905
_CORTICAL = {
    "entorhinal_volume": (1900, 0.15, 0.16),
    "fusiform_volume": (8600, 0.06, 0.11),
    "middletemporal_volume": (9900, 0.07, 0.11),
    "parahippocampal_thickness": (2.6, 0.06, 0.10),
    "inferiortemporal_thickness": (2.7, 0.05, 0.07),
} | {f"{region}_thickness": (2.3, DIFFUSE, 0.07) for region in _THICKNESS}
FREESURFER = (
    {f"{side}-{name}": values for name, values in _SUBCORTICAL.items() for side in ("Left", "Right")}
    | {f"{side}_{name}": values for name, values in _CORTICAL.items() for side in ("lh", "rh")}
    | {"WholeBrain": (1_010_000, DIFFUSE, 0.04), "Brain-Stem": (20000, DIFFUSE, 0.08)}
)

# name: (means in NC, MCI and AD; the noise of one test)
SCORES = {
    "MMSE": ((29.1, 27.0, 23.3), 1.1),
    "FLU_ANIM": ((19.9, 15.9, 12.4), 3.0),
    "FLU_VEG": ((14.7, 10.7, 7.8), 2.3),
    "RAVLT_TOTAL": ((43, 31, 23), 5.0),
    "RAVLT_30": ((7.4, 2.8, 0.7), 1.9),
    "RAVLT_REC": ((12.9, 9.7, 7.3), 2.0),
    "ADAS": ((6.2, 11.5, 18.6), 2.3),
    "TRAILA": ((36, 45, 68), 9.0),
    "TRAILB": ((89, 131, 199), 28.0),
}
